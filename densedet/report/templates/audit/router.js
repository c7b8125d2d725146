// Showing what the address names, where the reader left it, and printing all of it.

const CONTROLS = ".more, th button, summary";
/** The page under the viewer: its address, its title, its visit, and the controls that were used on it. */
let shown = {};

const remember = () => shown.isReady && history.replaceState({ clicks: shown.clicks, scroll: scrollY }, "");
const controlsIn = (title) => [...([...main.querySelectorAll("section")].find((each) => each.dataset.title === title)?.querySelectorAll(CONTROLS) ?? [])];

async function restore(page, { clicks = [], scroll = 0 }) {
  for (const [title, place] of clicks) {
    await settled();
    if (shown === page) controlsIn(title)[place]?.click();
  }
  if (scroll) await settled();
  if (shown !== page) return;
  scrollTo(0, scroll);
  Object.assign(page, { clicks, isReady: true });
}

// `window.editing` is there only when `densedet review` serves this page.
async function pageFor(fields) {
  if (window.editing && fields.has("review")) return editing.page(fields.get("review"));
  const subject = subjectAsked(fields), asked = visitAsked(fields), visit = asked ?? opening;
  if (subject) return { title: subject.name, content: await subjectPage(subject) };
  const lacking = !asked && joined(fields.get("store"), fields.get("date"), fields.get("product"), fields.get("brand"));
  const notice = lacking && h("p.notice", `This audit has no ${lacking}.`);
  if (!visit) return { title: index.headline, content: [notice, openingPage()] };
  return { title: joined(visit.store, day(visit.date)) || index.headline, visit, content: [notice, await visitPage(visit)] };
}

async function route() {
  const asked = location.hash, left = history.state, fields = new URLSearchParams(asked.slice(1));
  const key = hashOf(Object.fromEntries(["store", "date", "product", "brand", "review"].map((name) => [name, fields.get(name)])));
  if (key !== shown.key && !(shown.visit && shown.visit === (visitAsked(fields) ?? (key === "#" && opening)))) {
    shown.isReady = false;
    const page = await pageFor(fields), isAlone = !index.is_whole && !(await hasFolder());
    if (location.hash !== asked) return;
    fill(main, isAlone && partedNotice("Some pictures or details are reduced or"), page.content);
    scrollTo(0, 0);
    restore((shown = { ...page, key, clicks: [] }), left ?? {});
  }
  const photo = fields.has("photo") && (await photoNamed(fields.get("photo")));
  const content = photo ? await (window.editing?.viewer ?? viewerContent)(shown.visit, photo, fields.get("box")?.split("_").map(Number)) : lackingPhoto(fields.get("photo"));
  if (location.hash !== asked) return;
  document.title = joined(photo && fileName(photo.image), shown.title, "Shelf audit");
  remember();
  if (!fields.has("photo")) return viewer.close();
  fill(viewer, content);
  if (!viewer.open) viewer.showModal();
}

/** True if anything was still folded. */
function unfold() {
  const buttons = main.querySelectorAll(".more:not([hidden])"), closed = main.querySelectorAll("details:not([open])");
  for (const button of buttons) for (let rounds = 0; rounds < 20 && !button.hidden; rounds++) button.onclick();
  for (const details of closed) details.ontoggle(), (details.open = true);
  return buttons.length + closed.length > 0;
}

async function printAll() {
  while (unfold()) await settled();
  print();
}

/** A phone cannot point, so a tap tells what a box or a point is. */
function tell(event) {
  const target = event.target.closest("polygon, circle, .cell, .marks"), text = target?.title || target?.textContent;
  document.querySelector(".told")?.remove();
  if (text) (viewer.open ? viewer : document.body).append(h("p.told", { role: "status" }, text));
}

main.addEventListener("click", (event) => {
  const control = event.target.closest(CONTROLS), title = control?.closest("section")?.dataset.title;
  if (title && shown.isReady) shown.clicks.push([title, controlsIn(title).indexOf(control)]);
}, true);
let scrolled;
addEventListener("scroll", () => (clearTimeout(scrolled), (scrolled = setTimeout(remember, 150))));
addEventListener("click", (event) => (remember(), tell(event)));
addEventListener("hashchange", () => (clearTimeout(scrolled), route()));
addEventListener("beforeprint", unfold);
addEventListener("keydown", (event) => event.key === "p" && (event.ctrlKey || event.metaKey) && (event.preventDefault(), printAll()));
history.scrollRestoration = "manual";

// An empty address would scroll to the top.
viewer.onclose = () => /[#&]photo=/.test(location.hash) && location.replace(shown.key === "#" ? "#overview" : shown.key);
fill(document.getElementById("tools"), search(), h("button", { onclick: printAll }, "Print"));
hasFolder().then((isBeside) => isBeside && fill(document.getElementById("workbook"), h("a", { href: "audit.xlsx" }, "audit.xlsx")));
route();
