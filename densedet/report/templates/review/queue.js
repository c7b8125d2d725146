// The queue: one question at a time, the most useful first.

const KINDS = { all: "Everything", sheet: "Unknown facings", gap: "Unsure gaps", link: "Doubtful links" };
const CROP_SIDE = 260;
const placeOf = (item) => joined(item.store, day(item.date));
const openAddress = (image, box) => `${location.hash}&${hashOf({ photo: image, box: box?.join("_") }).slice(1)}`;

function question(title, note, picture, ...answers) {
  return h("div.panel.question", h("h2", title), h("p.note", note), picture, h("div.answers", answers));
}

function sheetQuestion(item) {
  const toggle = (button, isIn = button.ariaPressed === "false") => (button.ariaPressed = `${isIn}`);
  const buttons = item.crops.map(({ image, box }) => h("button.crop", { "aria-pressed": "true", title: image, onclick: (event) => toggle(event.currentTarget),
    ondblclick: () => (location.hash = openAddress(image, box)) }, h("img", { src: cropAddress(image, box, CROP_SIDE), alt: "A facing" })));
  const chosen = () => item.crops.filter((_, at) => buttons[at].ariaPressed === "true");
  const say = (action, value = "") => send({ rows: chosen().map(({ image, box }) => ({ image, box, action, value })), is_sheet: true });
  const field = nameField("Name the product", (name) => say("name", name));
  const split = () => {
    const hadFirst = chosen().length === item.split && buttons[0].ariaPressed === "true";
    buttons.forEach((button, at) => toggle(button, at < item.split !== hadFirst));
  };
  const grid = Object.assign(h("div.sheet", buttons), { buttons });
  const others = item.suggestions.filter((name) => name !== item.product);
  return question(item.product ? `Are these ${item.product}?` : "Which product is this?",
    "Leave out those that are something else, by a click or with the arrows and the space bar. They come back later.", grid,
    item.product && keyed("enter", `Yes, ${item.product}`, () => say("name", item.product), "main"), field,
    keyed(item.product ? "n" : "enter", "Type a name", () => field.input.focus()), !item.product && h("span.unseen", keyed("n", "", () => field.input.focus())),
    others.map((name, at) => keyed(`${at + 1}`, h("span", name), () => say("name", name), "suggestion")),
    buttons.length > 1 && keyed("s", "Split", split), keyed("x", "Not products", () => say("not_product")),
    keyed("k", "Skip", () => send({ skip: chosen().map(({ id }) => id), is_sheet: true })));
}

function moveInSheet(event) {
  const buttons = !viewer.open && !event.target.matches("input") && main.querySelector(".sheet")?.buttons;
  if (!buttons) return;
  const across = buttons.filter((each) => each.offsetTop === buttons[0].offsetTop).length, at = buttons.indexOf(document.activeElement);
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across }[event.key];
  if (step) event.preventDefault(), buttons[at < 0 ? 0 : at + step]?.focus();
}

function gapQuestion(item) {
  const { image, box, size } = item, [x1, y1, x2, y2] = box, margin = Math.max(y2 - y1, size[0] / 12);
  const view = [x1 - 2 * margin, y1 - margin, x2 + 2 * margin, y2 + margin].map((value, at) => Math.round(Math.min(Math.max(value, 0), size[at % 2])));
  const [width, height] = [view[2] - view[0], view[3] - view[1]];
  const picture = h("a.scene.context", { href: openAddress(image, box), style: `--aspect: ${width / height}`, "aria-label": "Open the photo" },
    h("img", { src: cropAddress(image, view, 1100), alt: "" }),
    svg("svg", { viewBox: `${view[0]} ${view[1]} ${width} ${height}` }, svg("polygon", { points: outline(box).join(" "), class: "marked gap" })));
  const say = (action) => send({ rows: [{ image, box, action }] });
  return question("Is a product missing here?", joined(placeOf(item), fileName(image), `${percent(item.confidence, 0)} likely`), picture,
    keyed("y", "Yes, a gap", () => say("add_gap"), "main"), keyed("n", "No gap", () => say("not_gap")), keyed("k", "Skip", () => send({ skip: [item.id] })));
}

function linkQuestion(item) {
  const [image, value] = item.images, say = (action) => send({ rows: [{ image, value, action }] });
  const photos = item.images.map((name) => h("a", { href: openAddress(name) }, h("img", { src: cropAddress(name, null, 1100), alt: name }), h("small", fileName(name))));
  return question("Do these show some of the same shelves?", joined(placeOf(item), "Until they are linked, both count in full."), h("div.both", photos),
    keyed("y", "The same shelves", () => say("same_shelves"), "main"), keyed("n", "Other shelves", () => say("other_shelves")),
    keyed("k", "Skip", () => send({ skip: [item.id] })));
}

function productTable() {
  const products = state.products.filter((each) => each.confirmed).sort((a, b) => b.facings - a.facings);
  const rename = (product) => (event) => {
    const field = nameField("New name, or one to merge with", (name) => send({ rename: [product.name, name] }));
    event.target.replaceWith(field);
    field.input.focus();
  };
  return products.length && section("Named products", "Their pictures are in the audit's folder, under catalog.", table([
    { title: "Product", text: true, by: "name", cell: (product) => product.name },
    { title: "Confirmed", by: "confirmed", cell: (product) => number(product.confirmed) },
    { title: "Facings", by: "facings", cell: (product) => number(product.facings) },
    { title: "", text: true, minor: true, cell: (product) => h("button", { onclick: rename(product) }, "Rename or merge") },
  ], products, 12));
}

function unfitTable() {
  const rest = state.unfit_count > state.unfit.length ? ` These are ${state.unfit.length} of ${number(state.unfit_count)}: decisions.csv has them all.` : "";
  return state.unfit.length && section("Corrections that fit nothing", `They stay in corrections.csv, and hold again if they come to fit.${rest}`, table([
    { title: "Photo", text: true, cell: (row) => row.image },
    { title: "Correction", text: true, cell: inWords },
    { title: "Why", text: true, minor: true, cell: (row) => row.reason },
    { title: "", text: true, minor: true, cell: (row) => h("button", { onclick: () => send({ undo: row.key }) }, "Take back") },
  ], state.unfit, 6));
}

function queuePage(kind) {
  const tabs = h("nav.kinds"), holder = h("div"), lists = h("div");
  let shownItem, shownLists;
  const page = onState(h("div.queue", tabs, holder, lists), () => {
    if (!state) return;
    fill(tabs, Object.entries(KINDS).map(([name, words]) =>
      h("a", { href: hashOf({ review: name }), "aria-current": name === kind && "page" }, words, name in state.left && h("b", ` ${number(state.left[name])}`))));
    const queue = state.queue.filter((item) => item.kind === kind || !(kind in state.left));
    // The audit's updates must not swap the question under a person's hands.
    const item = (shownItem?.decisions === state.decisions && !isSending && shownItem.item) || queue[0];
    if (!shownItem || item !== shownItem.item) {
      const sample = !state.is_whole && " The queue holds a sample of this audit's facings.";
      fill(holder, item ? { sheet: sheetQuestion, gap: gapQuestion, link: linkQuestion }[item.kind](item) : h("div.panel.question", h("h2", "Nothing is left to ask"),
        h("p.note", "To correct anything else, open its photo in the report.", sample)));
    }
    shownItem = { item, decisions: state.decisions };
    for (const { image, box } of queue[1]?.crops ?? []) h("img", { src: cropAddress(image, box, CROP_SIDE) });
    const listed = JSON.stringify([state.products, state.unfit]);
    if (listed !== shownLists && !lists.querySelector("input:focus")) fill(lists, productTable(), unfitTable()), (shownLists = listed);
  });
  listeners.get(page).show();
  return { title: "Review", content: page };
}
