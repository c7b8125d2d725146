// A visit's photos, linked ones as one aisle, and the viewer that shows one with its rows and counts.

const PHOTOS_AT_ONCE = 36, AISLE_PHOTOS = 24, FEW_SECTIONS = 3;
const faultOf = (photo) => (photo.status === "duplicate" ? null : joined(photo.flags, photo.reason !== `not assessed: ${photo.flags}` && photo.reason));
const countsOf = (photo) =>
  joined(counted(photo.count, "facing"), isKnown(photo.gaps) ? `${counted(photo.rows, "row")} · ${counted(photo.gaps, "gap")}` : "not assessed");
const prioritiesOf = (lists) => new Map(lists?.gaps.map((gap) => [gap.gap, gap.rank + 1]));

const doubts = (photo) =>
  [faultOf(photo) && badge("still_empty", `Take again${photo.flags ? `: ${photo.flags}` : ""}`), photo.may_overlap && badge("not_seen", "May overlap another")];

function photoCard(visit, photo) {
  const fault = faultOf(photo), caption = h("figcaption", h("b", { title: photo.image }, fileName(photo.image)));
  if (!photo.picture) {
    caption.append(h("small", photo.reason));
    return h("figure.card", h("div.frame", badge(fault ? "newly_empty" : "not_seen", fault ? "Failed" : "Duplicate")), caption);
  }
  const scene = new Scene([photo], 420);
  boxesOf(photo).then((boxes) => boxes?.gap_sightings.forEach((gap) => scene.box(photo, cornersOf(gap), "gap")));
  filled(caption, {}, [h("small", joined(placeName(photo), countsOf(photo))), doubts(photo)]);
  return h("a.card", { href: photoAddress(visit, photo) }, h("div.frame", scene.element), caption);
}

/** Linked photos as one picture, with each facing and gap once. It `isPart` of a section too long for one picture. */
function aisle(visit, photos, priorities, isPart) {
  const scene = new Scene(photos, 900), counts = h("span");
  Promise.all(photos.map(boxesOf)).then((all) => {
    if (!all.every(Boolean)) return;
    const shelves = new Map();
    let facings = 0, gaps = 0;
    all.forEach((boxes, n) => {
      const photo = photos[n], own = boxes.detections.filter((facing) => facing.counted);
      facings += own.length;
      for (const facing of own) scene.box(photo, cornersOf(facing), "facing", facing.product);
      for (const row of boxes.rows) {
        if (!shelves.has(row.shelf)) shelves.set(row.shelf, { photo, row, facings: 0 });
        shelves.get(row.shelf).facings += own.filter((facing) => facing.row === row.row).length;
      }
      for (const gap of boxes.gap_sightings.filter((each) => each.counted)) {
        gaps += 1;
        scene.box(photo, cornersOf(gap), "gap");
        const link = { href: photoAddress(visit, photo, cornersOf(gap)) }, priority = priorities.get(gap.gap);
        if (priority) scene.label(photo, middleOf(cornersOf(gap)), h("a.priority", link, `${priority}`));
      }
    });
    for (const [shelf, { photo, row, facings }] of shelves) scene.label(photo, [row.x1, row.y1], h("span.row", `Shelf ${shelf} `, h("b", `${facings}`)));
    counts.textContent = `${counted(facings, "facing")} and ${counted(gaps, "gap")}, each counted once`;
  });
  const names = new Set(photos.map((photo) => photo.aisle)), name = names.size === 1 && named("Aisle", photos[0].aisle);
  const title = joined(name, `${counted(photos.length, "linked photo")}${isPart ? " of a longer run" : ""}`);
  return h("div.panel.aisle", h("h3", title, counts), h("div.scroll", scene.element),
    h("div.gallery.beside", photos.map((photo) => photoCard(visit, photo))));
}

/** In a visit of few photos there is room to show each with all that was found in it. */
function largePhoto(visit, photo, priorities) {
  const link = h("a", { href: photoAddress(visit, photo), "aria-label": "Open the photo" });
  const rows = h("div.beside");
  boxesOf(photo).then((boxes) => (fill(link, drawnPhoto(photo, boxes, priorities)), fill(rows, rowTable(photo, boxes))));
  return h("div.panel.aisle", h("h3", { title: photo.image }, fileName(photo.image), h("span", joined(placeName(photo), countsOf(photo))), doubts(photo)),
    h("div.scroll", link), rows);
}

function photoSection(visit, lists) {
  const aisles = h("div.column"), gallery = h("div.gallery"), more = h("button.more", { onclick: add });
  const end = visit.first_photo + visit.frames, priorities = prioritiesOf(lists);
  let next = visit.first_photo, continued = false;

  async function add() {
    more.hidden = true;
    const loaded = await photosAt(range(next, Math.min(next + PHOTOS_AT_ONCE + AISLE_PHOTOS, end)));
    const stop = next + PHOTOS_AT_ONCE, groups = groupBy(loaded, (photo) => photo.section ?? -1 - photo.number);
    for (const group of groups.values()) {
      if (next >= stop) break;
      const photos = group.slice(0, AISLE_PHOTOS);
      const isCut = photos.length < group.length;
      if (photos.length > 1 || continued) aisles.append(aisle(visit, photos, priorities, isCut || continued));
      else if (photos[0].picture && visit.sections <= FEW_SECTIONS) aisles.append(largePhoto(visit, photos[0], priorities));
      else gallery.append(photoCard(visit, photos[0]));
      next += photos.length;
      if ((continued = isCut)) break;
    }
    more.textContent = `Show more (${number(end - next)} left)`;
    more.hidden = next >= end || !loaded.length;
  }
  add();
  return section("Photos", "Open one to see its rows, facings and gaps.", aisles, gallery, more);
}

function retakeSection(visit, lists) {
  const photos = lists.retakes;
  const rest = photos.length < visit.to_retake ? ` These are ${photos.length} of ${number(visit.to_retake)}: the photos table has them all.` : "";
  return visit.to_retake && section("Take again", `Flagged photos are still counted. Failed ones are in no total.${rest}`, table([
    { title: "Photo", text: true, cell: (photo) => h("a", { href: photoAddress(visit, photo) }, photo.file) },
    { title: "Why", text: true, cell: faultOf },
  ], photos, 6));
}

function drawnPhoto(photo, boxes, priorities, marked) {
  const scene = new Scene([photo], 1600), hasNames = boxes?.detections.some((facing) => facing.product);
  for (const facing of boxes?.detections ?? []) {
    const title = joined(hasNames && (facing.product ?? "Unknown product"), facing.row && `Row ${facing.row}`);
    scene.box(photo, cornersOf(facing), hasNames && !facing.product ? "facing unknown" : "facing", title);
  }
  for (const row of boxes?.rows ?? []) {
    scene.line(photo, cornersOf(row), "edge");
    scene.label(photo, [row.x1, row.y1], h("span.row", `Row ${row.row} `, h("b", `${row.facings}`)));
  }
  for (const gap of boxes?.gap_sightings ?? []) {
    scene.box(photo, cornersOf(gap), "gap", `Room for ${gap.missing_facings}, ${percent(gap.confidence, 0)} likely`);
    if (priorities.has(gap.gap)) scene.label(photo, middleOf(cornersOf(gap)), h("span.priority", `${priorities.get(gap.gap)}`));
  }
  if (marked) scene.box(photo, marked, "chosen");
  return scene.element;
}

function rowTable(photo, boxes) {
  if (!boxes?.rows.length) return null;
  const gapsIn = (row) => boxes.gap_sightings.filter((gap) => gap.row === row.row);
  const measured = (row, value) => number(isKnown(row.occupancy) || value ? value : null);
  const loose = photo.count - sum(boxes.rows, "facings");
  return [
    table([
      { title: "Row", text: true, cell: (row) => `${row.row}` },
      { title: "Facings", cell: (row) => number(row.facings) },
      { title: "Gaps", cell: (row) => measured(row, gapsIn(row).length) },
      { title: "Room for", cell: (row) => measured(row, sum(gapsIn(row), "missing_facings")) },
    ], boxes.rows, 12),
    loose > 0 && h("p.note", `On no row: ${counted(loose, "facing")}.`),
    boxes.rows.length > photo.rows && h("p.note", `Bays whose shelves differ in height have rows of their own. At most ${photo.rows} stand above one another.`),
  ];
}

function photoFacts(photo, boxes) {
  const layer = (name, words) => h("label", h("input", { type: "checkbox", checked: !viewer.classList.contains(`no-${name}`),
    onchange: () => viewer.classList.toggle(`no-${name}`) }), h(`i.key.${name}`), words);
  const products = [...groupBy(boxes?.detections ?? [], (facing) => facing.product)].sort((a, b) => b[1].length - a[1].length);
  const elsewhere = boxes?.detections.filter((facing) => !facing.counted).length;
  return [
    h("p.counts", countsOf(photo)),
    faultOf(photo) && h("p.notice", `Take again: ${faultOf(photo)}.`),
    photo.may_overlap && h("p.notice", `It may show the same shelves as ${photo.may_overlap}. The evidence was too weak to link them, so both count in full.`),
    photo.near_copy_of && h("p.note", `It looks like a copy of ${photo.near_copy_of}.`),
    elsewhere && h("p.note", `${number(elsewhere)} of its facings are seen better in a linked photo, and count there.`),
    h("p.layers", layer("facing", "Facings"), layer("edge", "Rows"), layer("gap", "Gaps")),
    products.length > 1 && products.some(([product]) => !product) && h("p.note", "A dashed facing could not be named."),
    rowTable(photo, boxes),
    products.some(([product]) => product) && table([
      { title: "Product", text: true, cell: ([product]) => productName({ product }) },
      { title: "Facings", cell: ([, facings]) => number(facings.length) },
    ], products, 10),
  ];
}

const lackingPhoto = (image) => [
  h("header", h("h2", "Photo"), closeButton()),
  h("p.notice", `${image} is not in this audit${index.is_whole ? "" : ", or this file was parted from its folder report_files"}.`),
];

function viewerHeader(page, photo) {
  const visit = visits[photo.visit], place = photo.number - visit.first_photo;
  const step = async (by) => location.replace(photoAddress(page, (await photoAt(photo.number + by)) ?? photo));
  const where = joined(visit.store, day(visit.date), placeName(photo), `${place + 1} of ${number(visit.frames)}`);
  return steppingHeader(photo.image, where, "photo", place, visit.frames, step);
}

/** `page` is the visit whose page lies under the viewer, and `marked` a box to point out. */
async function viewerContent(page, photo, marked) {
  const [boxes, lists] = await Promise.all([boxesOf(photo), listsOf(visits[photo.visit])]);
  const stage = h("div.stage", photo.picture && drawnPhoto(photo, boxes, prioritiesOf(lists), marked));
  stage.onclick = (event) => {
    if (event.pointerType === "touch" && event.target.matches("polygon:not(.is-told)") && boxes.detections.some((facing) => facing.product)) {
      stage.querySelector(".is-told")?.classList.remove("is-told");
      return event.target.classList.add("is-told"); // the first tap only names it
    }
    zoom(stage, event);
  };
  const facts = photo.picture ? [photoFacts(photo, boxes), !boxes && partedNotice("Its boxes are")] : h("p.notice", `Not counted: ${photo.reason}.`);
  return [
    viewerHeader(page, photo),
    h("div.body", photo.picture && stage, h("aside", facts, h("p.note", photo.image))),
  ];
}
