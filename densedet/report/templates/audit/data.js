// The report's data and pictures, from inside the page or from the folder beside it. See report/audit/parts.py.
"use strict";

const inPage = (name) => document.getElementById(name)?.textContent;
const index = JSON.parse(inPage("index"));

function column(packed) {
  if (packed === null) return [];
  if (Array.isArray(packed)) return packed;
  if (packed.names) return Array.from(column(packed.codes), (code) => packed.names[code]);
  return new Uint16Array(Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0)).buffer);
}

/** A packed table as a list of objects. */
function rowsOf(table) {
  const rows = Array.from({ length: table?.length ?? 0 }, () => ({}));
  for (const [name, packed] of Object.entries(table?.columns ?? {})) {
    const values = column(packed);
    rows.forEach((row, place) => (row[name] = values[place] ?? null));
  }
  return rows;
}

function groupBy(rows, keyOf) {
  const groups = new Map();
  for (const row of rows) groups.get(keyOf(row))?.push(row) ?? groups.set(keyOf(row), [row]);
  return groups;
}

function cached(compute) {
  const known = new Map();
  return (key) => (known.has(key) ? known : known.set(key, compute(key))).get(key);
}

const visits = rowsOf(index.visits).map((visit, number) => ({ ...visit, number }));
const latestVisits = visits.filter((visit) => visit.latest);
const subjects = rowsOf(index.subjects);

// A page on a disk may not fetch its neighbours, but it may run them as scripts. Each one calls `loaded`.
const waiting = new Map();
window.loaded = (name, value) => waiting.get(name)(value);

const loading = new Set();
function watched(promise) {
  loading.add(promise);
  promise.then(() => loading.delete(promise));
  return promise;
}

/** Waits until no file or picture is on its way. */
async function settled() {
  do {
    await Promise.all(loading);
    await new Promise((resolve) => setTimeout(resolve));
  } while (loading.size);
}

/** A data file's content, or null if the page was parted from its folder. */
async function load(name) {
  if (inPage(name)) return JSON.parse(inPage(name));
  return watched(new Promise((resolve) => {
    waiting.set(name, resolve);
    document.head.append(h("script", { src: `${index.data_folder}/${name}`, onerror: () => resolve(null) }));
  }));
}

/** A part's tables, each grouped by `key`. */
const partsOf = (kind, key) =>
  cached(async (part) => {
    const tables = await load(index.files[kind][part]);
    if (!tables) return null;
    const unpacked = Object.entries(tables).map(([name, table]) => [name, rowsOf(table)]);
    const groups = Object.fromEntries(unpacked.map(([name, rows]) => [name, groupBy(rows, (row) => row[key])]));
    const photos = Object.fromEntries(unpacked).photos;
    photos?.forEach((photo, place) => (photo.number = part * index.part_photos + place));
    const of = (value) => Object.fromEntries(Object.keys(groups).map((name) => [name, groups[name].get(value) ?? []]));
    return { photos, of };
  });
const listsPart = partsOf("lists", "visit");
const boxesPart = partsOf("boxes", "place");
const subjectsPart = partsOf("subjects", "subject");
const partOf = (photo) => Math.floor(photo / index.part_photos);

const listsOf = async (visit) => (await listsPart(partOf(visit.first_photo)))?.of(visit.number);
const photoAt = async (number) => (await listsPart(partOf(number)))?.photos[number % index.part_photos];
const boxesOf = async (photo) => (await boxesPart(partOf(photo.number)))?.of(photo.number % index.part_photos);
const pageOf = async ({ subject }) => (await subjectsPart(Math.floor(subject / index.part_subjects)))?.of(subject);
const photosAt = async (numbers) => (await Promise.all(numbers.map(photoAt))).filter(Boolean);
const photoNames = cached(() => load(index.files.names[0]));

const imageAt = (src) =>
  watched(new Promise((resolve) => {
    const image = h("img", { src, onload: () => resolve(image), onerror: () => resolve(null) });
  }));
const hasFolder = cached(async () => Boolean(index.probe && (await imageAt(`${index.picture_folder}/${index.probe}`))));

/** The folder's copy comes first, since the page's own may be a reduced one. Null if there is neither. */
async function pictureOf(name) {
  const beside = !index.is_whole && (await hasFolder()) && (await imageAt(`${index.picture_folder}/${name}`));
  return beside || (inPage(name) ? imageAt(inPage(name)) : null);
}
