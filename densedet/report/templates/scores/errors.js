// An evaluation's errors, as columns. See report/scores/error_browser.py.

const photos = rowsOf(index.photos).map((photo, number) => ({ ...photo, number }));
const FACTS = ["photo", "kind", "labelled", "predicted", "score"];
const WRONG_CLASS = index.kinds.findIndex((kind) => kind?.key === "wrong_class");
const hasClasses = index.classes.length > 2;

/** Each of FACTS for all errors, which are in the photos' order; where each part's `starts`; and whether a part `isLacking`. */
async function loadErrors() {
  const parts = await Promise.all(index.files.errors.map(load)), starts = [0];
  for (const part of parts) starts.push(starts.at(-1) + (part?.length ?? 0));
  const errors = { length: starts.at(-1), starts, isLacking: parts.includes(null) };
  for (const name of FACTS) {
    errors[name] = new Uint32Array(errors.length);
    parts.forEach((part, place) => part && errors[name].set(column(part.columns[name]), starts[place]));
  }
  return errors;
}

const boxesPart = cached(async (part) => {
  const tables = await load(index.files.boxes[part]);
  const unpacked = ({ columns }) => Object.fromEntries(Object.entries(columns).map(([name, packed]) => [name, column(packed)]));
  return tables && Object.fromEntries(Object.entries(tables).map(([name, table]) => [name, unpacked(table)]));
});

/** The places at which a sorted column has this value. */
const placesOf = (values, value) => (values.includes(value) ? range(values.indexOf(value), values.lastIndexOf(value) + 1) : []);

/** A photo's `labels`, and the `box` and the `label` of an error in it, in its pixels. Null if they are not in this file. */
async function boxesIn(errors, photo) {
  const part = Math.floor(photo.number / index.part_photos), tables = await boxesPart(part);
  const at = (table, row) => table.x1[row] === index.none ? null :
    cornersOf(table).map((values, side) => (values[row] / index.steps_a_side - 1) * (side % 2 ? photo.height : photo.width));
  return tables && {
    labels: () => placesOf(tables.labels.photo, photo.number).map((row) => at(tables.labels, row)),
    box: (error) => at(tables.box, error - errors.starts[part]),
    label: (error) => at(tables.true_box, error - errors.starts[part]),
  };
}

/** Each photo's surest error first, then each one's second, so that no one photo fills the page. No score comes last. */
function inTurns(errors) {
  const ranks = index.score_steps + 2, taken = new Uint32Array(photos.length);
  const rank = (error) => (errors.score[error] === index.none ? ranks - 1 : index.score_steps - errors.score[error]);
  const sorted = (order, keyOf) => Array.from(Float64Array.from(order, (error) => keyOf(error) * errors.length + error).sort(), (key) => key % errors.length);
  return sorted(sorted(range(0, errors.length), rank), (error) => Math.min(taken[errors.photo[error]]++, 1e5) * ranks + rank(error));
}

const confusionOf = (errors, error) => errors.labelled[error] * index.classes.length + errors.predicted[error];

/** How many errors each kind, class and confusion has. An error is of both its classes. */
function tally(errors) {
  const [kinds, classes, confusions] = [new Map(), new Map(), new Map()];
  const add = (counts, key) => counts.set(key, (counts.get(key) ?? 0) + 1);
  for (let error = 0; error < errors.length; error++) {
    add(kinds, errors.kind[error]);
    if (errors.labelled[error]) add(classes, errors.labelled[error]);
    if (errors.predicted[error] && errors.predicted[error] !== errors.labelled[error]) add(classes, errors.predicted[error]);
    if (errors.kind[error] === WRONG_CLASS) add(confusions, confusionOf(errors, error));
  }
  return { kinds, classes, confusions };
}

function iouOf(one, other) {
  const area = ([x1, y1, x2, y2]) => Math.max(x2 - x1, 0) * Math.max(y2 - y1, 0);
  const shared = area(one.map((value, side) => (side < 2 ? Math.max : Math.min)(value, other[side])));
  return shared / (area(one) + area(other) - shared);
}
