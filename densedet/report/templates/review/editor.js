// A photo in the viewer, with its facings and gaps open to correction.

const TOOLS = { add_product: ["p", "Add a facing"], add_gap: ["g", "Add a gap"], ignore: ["i", "Ignore a region"] };
const LEAST_DRAG = 5;
const isSameBox = (a, b) => Boolean(a && b) && a.every((value, at) => Math.abs(value - b[at]) < 1);

/** What the audit last found, with the corrections that it has yet to take in. */
function asCorrected({ facings, gaps, ignored, corrections }) {
  const boxed = (kind, rows) => rows.map((row) => ({ ...row, kind, box: cornersOf(row) }));
  let things = [...boxed("ignored", ignored), ...boxed("gap", gaps), ...boxed("facing", facings)];
  for (const { action, box, value } of corrections.filter((each) => each.box)) {
    const kind = { ignore: "ignored", add_gap: "gap", not_gap: "gap" }[action] ?? "facing";
    const own = things.find((each) => each.kind === kind && isSameBox(each.box, box));
    if (action.startsWith("not_")) things = things.filter((each) => each !== own);
    else if (own) Object.assign(own, { decided: action, product: value || own.product });
    else if (action !== "name" && !things.some((each) => each.kind === kind && holds(each.box, middleOf(box)))) things.push({ kind, box, decided: action, product: value });
  }
  const regions = things.filter((each) => each.kind === "ignored");
  return things.filter((each) => each.kind === "ignored" || !regions.some((region) => holds(region.box, middleOf(each.box))));
}
const holds = ([x1, y1, x2, y2], [x, y]) => x1 < x && x < x2 && y1 < y && y < y2;

function thingPanel(thing, say) {
  if (thing.kind === "gap") {
    return [h("p.counts", thing.missing_facings ? `A gap with room for ${thing.missing_facings}` : "A gap"),
      h("div.answers", keyed("y", "Yes, a gap", () => say("add_gap", thing.box)), keyed("x", "No gap", () => say("not_gap", thing.box)))];
  }
  const field = nameField("Name the product", (name) => say("name", thing.box, name));
  return [h("p.counts", thing.product || "Unknown product", thing.decided && h("small", "Decided by a person")),
    h("div.answers", field, keyed("n", "Type a name", () => field.input.focus()),
      thing.product && keyed("y", "Confirm", () => say("name", thing.box, thing.product)), keyed("x", "Not a product", () => say("not_product", thing.box)))];
}

/** Lets a box be drawn over the scene while `toolOf` gives a tool. */
function drawing(scene, photo, toolOf, onDrawn) {
  const pointOf = (event) => {
    const { x, y, width, height } = scene.shapes.getBoundingClientRect();
    return [((event.x - x) / width) * photo.width, ((event.y - y) / height) * photo.height].map((value, axis) => Math.min(Math.max(Math.round(value), 0), wholeOf(photo)[2 + axis]));
  };
  scene.shapes.onpointerdown = (down) => {
    if (!toolOf()) return;
    const start = pointOf(down), shape = scene.box(photo, [...start, ...start], "chosen"), boxTo = (event) => boundsOf([start, pointOf(event)]);
    scene.shapes.setPointerCapture(down.pointerId);
    scene.shapes.onpointermove = (event) => shape.setAttribute("points", outline(boxTo(event)).join(" "));
    scene.shapes.onlostpointercapture = () => (shape.remove(), (scene.shapes.onpointermove = scene.shapes.onpointerup = null));
    scene.shapes.onpointerup = (event) => Math.min(Math.abs(event.x - down.x), Math.abs(event.y - down.y)) > LEAST_DRAG && onDrawn(boxTo(event));
  };
}

async function shelvesPanel(photo) {
  const visit = visits[photo.visit], first = Math.max(visit.first_photo, photo.number - 50);
  const others = (await photosAt(range(first, Math.min(visit.first_photo + visit.frames, photo.number + 50)))).filter((each) => each.picture && each !== photo);
  const choice = h("select", { "aria-label": "Another photo" }, others.map((each) =>
    h("option", { selected: each.image === photo.may_overlap }, `${fileName(each.image)}${each.section === photo.section ? " (linked)" : ""}`)));
  const say = (action) => send({ rows: [{ image: photo.image, action, value: others[choice.selectedIndex].image }] });
  return others.length && [h("h3", "Compared with"), h("div.answers", choice,
    h("button", { onclick: () => say("same_shelves") }, "The same shelves"), h("button", { onclick: () => say("other_shelves") }, "Other shelves"))];
}

async function editorContent(page, photo, marked) {
  if (!photo.picture) return viewerContent(page, photo, marked);
  const scene = new Scene([photo], 1600), stage = h("div.stage.editing", scene.element);
  scene.shapes.before(h("img", { src: cropAddress(photo.image, null, 3000), alt: "", onerror: (event) => event.target.remove() }));
  const panel = h("div.chosen"), list = h("div"), counts = h("p.note"), say = (action, box, value = "") => send({ rows: [{ image: photo.image, box, action, value }] });
  let tool = null, selected = marked, found = null, loaded = null;

  const tools = Object.entries(TOOLS).map(([action, [key, words]]) => Object.assign(keyed(key, words, () => choose(tool === action ? null : action)), { action }));
  function choose(action) {
    tool = action;
    for (const button of tools) button.ariaPressed = `${button.action === tool}`;
    stage.classList.toggle("drawing", Boolean(tool));
  }
  drawing(scene, photo, () => tool, (box) => (say(tool, (selected = box)), choose(null)));

  function show() {
    const things = asCorrected(found), own = things.findLast((each) => each.kind !== "ignored" && isSameBox(each.box, selected));
    const step = (by) => () => select(things.at((things.indexOf(own) + by) % things.length));
    const select = (thing) => ((selected = thing?.box), show());
    fill(scene.shapes);
    for (const thing of things) {
      const kind = `${thing.kind}${thing.kind === "facing" && !thing.product ? " unknown" : ""}${thing.decided ? " decided" : ""}`;
      scene.box(photo, thing.box, kind, thing.product).onclick = (event) => (event.stopPropagation(), tool || select(thing));
    }
    if (own) scene.box(photo, own.box, "chosen");
    const count = (kind) => counted(things.filter((each) => each.kind === kind).length, kind);
    counts.textContent = `${count("facing")} and ${count("gap")} in this photo. A green facing is one that a person decided.`;
    if (!panel.querySelector("input:focus")) {
      fill(panel, own ? thingPanel(own, say) : h("p.counts", "Choose a facing or a gap", h("small", "or take a tool, and drag over the photo")),
        h("div.answers", keyed(",", "Previous box", step(-1)), keyed(".", "Next box", step(1))));
    }
    fill(list, found.corrections.length && [h("h3", "This photo's corrections"), table([
      { title: "Correction", text: true, cell: inWords },
      { title: "", cell: (row) => h("button", { onclick: () => send({ undo: row.key }) }, "Take back") },
    ], found.corrections.toReversed(), 6)]);
  }

  async function load() {
    const wanted = (loaded = state && `${state.status.corrections} ${state.status.report}`);
    const answer = await ask(`photo?${new URLSearchParams({ image: photo.image })}`).catch((error) => fill(panel, h("p.notice", error.message)));
    if (answer && wanted === loaded && state) (found = answer), show();
  }
  await load();
  onState(stage, () => state && loaded !== `${state.status.corrections} ${state.status.report}` && load());
  const bar = statusBar();
  listeners.get(bar).show();
  const zoom = keyed("z", "Zoom", () => (stage.classList.toggle("zoomed"), stage.querySelector("polygon.chosen")?.scrollIntoView({ block: "center", inline: "center" })));
  return [viewerHeader(page, photo), bar,
    h("div.body", stage, h("aside", panel, h("h3", "Tools"), h("div.answers", tools, zoom), counts, await shelvesPanel(photo), list))];
}
