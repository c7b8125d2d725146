// A report's data and pictures, from inside the page or from the folder beside it. See report/page_data.py.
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

const imageAt = (src) =>
  watched(new Promise((resolve) => {
    const image = h("img", { src, onload: () => resolve(image), onerror: () => resolve(null) });
  }));
const hasFolder = cached(async () => Boolean(index.probe && (await imageAt(`${index.picture_folder}/${index.probe}`))));

/** The folder's copy comes first, since the page's own may be a reduced one. Null if there is neither. */
async function pictureOf(name) {
  if (!name) return null;
  const beside = !index.is_whole && (await hasFolder()) && (await imageAt(`${index.picture_folder}/${name}`));
  return beside || (inPage(name) ? imageAt(inPage(name)) : null);
}
