// The error browser: filters over all errors, a crop of each, and its photo in the viewer.

const CROPS_AT_ONCE = 42, CROP_SIDE = 240, MARGIN = 1.5;
const holder = document.getElementById("browser");
const key = (kind, words) => h("span.legend", h(`i.key.${kind}`), words);
const partedNotice = () => h("p.notice", "This file was parted from its folder report_files, so some errors or pictures are lacking.");

function factsOf(errors, error, boxes) {
  const [box, label] = [boxes?.box(error), boxes?.label(error)], score = errors.score[error];
  const named = (side, kind) => hasClasses && errors[side][error] > 0 && h("div", key(kind, index.classes[errors[side][error]]));
  const figures = joined(score === index.none ? "no score" : `score ${(Math.floor(score / 100) / 100).toFixed(2)}`, box && label && `IoU ${iouOf(box, label).toFixed(2)}`);
  return [h("b", index.kinds[errors.kind[error]].title), named("labelled", "truth"), named("predicted", "claim"), h("div", figures)];
}

function cropOf(errors, error, photo, boxes) {
  const [box, label] = [boxes.box(error), boxes.label(error)], bounds = boundsOf([box, label].filter(Boolean).flatMap(outline));
  const half = Math.max(MARGIN * Math.max(bounds[2] - bounds[0], bounds[3] - bounds[1]), Math.max(photo.width, photo.height) / 40) / 2;
  const [x, y] = middleOf(bounds), view = [x - half, y - half, x + half, y + half], scene = new Scene([photo], CROP_SIDE, () => view);
  pictureOf(photo.picture).then((picture) => {
    for (const other of picture ? [] : boxes.labels()) if (iouOf(other, view) > 0) scene.box(photo, other, "around");
    if (label) scene.box(photo, label, "truth");
    if (box) scene.box(photo, box, "claim");
  });
  return scene.element;
}

function card(errors, chosen, place) {
  const error = chosen[place], photo = photos[errors.photo[error]], frame = h("div.frame"), caption = h("div");
  boxesIn(errors, photo).then((boxes) => {
    fill(frame, boxes && cropOf(errors, error, photo, boxes));
    fill(caption, factsOf(errors, error, boxes), h("div.soft", { title: photo.image }, fileName(photo.image)));
  });
  return h("button.error", { onclick: () => viewError(errors, chosen, place) }, frame, caption);
}

function viewError(errors, chosen, place) {
  const photo = photos[errors.photo[chosen[place]]], subtitle = `Error ${number(place + 1)} of ${number(chosen.length)}`;
  view(errors, photo, steppingHeader(photo.image, subtitle, "error", place, chosen.length, (by) => viewError(errors, chosen, place + by)), chosen[place]);
}

/** The photos of the table of label issues. */
function viewIssue(errors, links, place) {
  const photo = photos.find((each) => each.position === Number(links[place].dataset.position));
  const header = steppingHeader(photo.image, `In doubt: ${place + 1} of ${links.length}`, "photo", place, links.length, (by) => viewIssue(errors, links, place + by));
  view(errors, photo, header, null, h("p", links[place].closest("tr").lastElementChild.textContent));
}

let viewing;
async function view(errors, photo, header, marked, note) {
  viewing = header;
  const boxes = await boxesIn(errors, photo), own = placesOf(errors.photo, photo.number);
  if (viewing !== header) return;
  const scene = new Scene([photo], 1600);
  for (const label of boxes?.labels() ?? []) scene.box(photo, label, "found");
  for (const error of boxes ? own : []) {
    const isMissed = index.kinds[errors.kind[error]].key === "missed", box = isMissed ? boxes.label(error) : boxes.box(error);
    scene.box(photo, box, isMissed ? "truth" : "claim", joined(...present(factsOf(errors, error, boxes)).map((part) => part.textContent)));
    if (error === marked) scene.box(photo, box, "chosen");
  }
  const stage = h("div.stage", { onclick: (event) => zoom(stage, event) }, scene.element);
  const layer = (kind, words) => h("label", h("input", { type: "checkbox", checked: !viewer.classList.contains(`no-${kind}`),
    onchange: () => viewer.classList.toggle(`no-${kind}`) }), key(kind, words));
  const kinds = [...groupBy(own, (error) => errors.kind[error])].sort(([a], [b]) => a - b);
  fill(viewer, header, h("div.body", stage, h("aside",
    note, marked !== null && h("div.facts", factsOf(errors, marked, boxes)), !boxes && partedNotice(),
    h("p", h("b", `Counted ${number(photo.counted)}, labelled ${number(photo.labelled)}`)),
    h("p.layers", layer("found", "All labels"), layer("truth", "Missed labels"), layer("claim", "False detections")),
    h("table", kinds.map(([kind, each]) => h("tr", h("td", index.kinds[kind].title), h("td.value", number(each.length))))),
    h("p.soft", photo.image))));
  if (!viewer.open) viewer.showModal();
}

/** Each filter is a labelled select, and the `test` that its chosen value makes of an error. */
function filtersOf(errors) {
  const { kinds, classes, confusions } = tally(errors), names = index.classes;
  const listed = (counts, order, title) => [...counts].sort(order).map(([value, count]) => [value, `${title(value)} (${number(count)})`]);
  const steps = range(1, 20).map((step) => [(step * index.score_steps) / 20, (step / 20).toFixed(2)]);
  const filter = (id, title, options, test) => options.length && {
    title, test, select: h("select", { id }, [["", "All"], ...options].map(([value, text]) => h("option", { value }, text))),
  };
  const isScored = (error) => errors.score[error] !== index.none;
  return present([
    filter("kind", "Kind", listed(kinds, ([a], [b]) => a - b, (kind) => index.kinds[kind].title), (error, kind) => errors.kind[error] === kind),
    hasClasses && filter("class", "Class", listed(classes, ([a], [b]) => names[a].localeCompare(names[b], "en", { numeric: true }), (own) => names[own]),
      (error, own) => errors.labelled[error] === own || errors.predicted[error] === own),
    filter("pair", "Confusion", listed(confusions, (a, b) => b[1] - a[1], (pair) => `${names[Math.floor(pair / names.length)]} → ${names[pair % names.length]}`),
      (error, pair) => errors.kind[error] === WRONG_CLASS && confusionOf(errors, error) === pair),
    filter("from", "Score from", [...steps, [index.none, "No score"]], (error, least) => (least === index.none ? !isScored(error) : isScored(error) && errors.score[error] >= least)),
    filter("under", "Score under", steps, (error, most) => errors.score[error] < most),
  ]);
}

async function startBrowser() {
  const errors = await loadErrors(), links = [...document.querySelectorAll("[data-position]")];
  links.forEach((link, place) => (link.onclick = () => viewIssue(errors, links, place)));
  if (!holder) return;
  const filters = filtersOf(errors), ordered = inTurns(errors), status = h("p.soft", { role: "status" }), results = h("div.results");

  function show() {
    const used = filters.filter(({ select }) => select.value), tests = used.map(({ test, select }) => [test, Number(select.value)]);
    const chosen = ordered.filter((error) => tests.every(([test, value]) => test(error, value))), crops = h("div.crops");
    const asked = used.map(({ title, select }) => `${title}: ${select.selectedOptions[0].text.replace(/ \([\d,]+\)$/, "")}`);
    fill(status, h("b", { id: "matching" }, number(chosen.length)), ` of ${counted(errors.length, "error")}. `, asked.length && `${joined(...asked)}. `,
      key("truth", "label"), key("claim", "detection, dashed"));
    fill(results, crops, inSteps(crops, chosen, (_, place) => card(errors, chosen, place), CROPS_AT_ONCE));
    results.scrollTop = 0;
  }
  const form = h("form.filters", { onchange: show }, filters.map(({ title, select }) => h("label", title, select)),
    h("button", { type: "button", onclick: () => (form.reset(), show()) }, "Show all"));
  const isParted = errors.isLacking || (!index.is_whole && index.probe && !(await hasFolder()));
  fill(holder, isParted && partedNotice(), form, status, results);
  show();
}

startBrowser();
