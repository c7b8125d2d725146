// Addresses name stores, dates, products and photos, never their numbers, so that a bookmark outlasts the next audit.

const hashOf = (fields) => `#${new URLSearchParams(Object.entries(fields).filter(([, value]) => isKnown(value)))}`;
const visitAddress = (visit) => hashOf({ store: visit.store ?? "", date: visit.date ?? "" });
const subjectAddress = (kind, name) => hashOf({ [kind]: name });

/** The numbers of the photos that there are links to. The list of all names may not be in this file. */
const photoNumbers = new Map();

/** That of a photo, open over the page of a visit, or over the opening page for null. */
function photoAddress(page, { image, number }, box = null) {
  photoNumbers.set(image, number);
  return `${page ? `${visitAddress(page)}&` : "#"}${hashOf({ photo: image, box: box?.join("_") }).slice(1)}`;
}

async function photoNamed(name) {
  const number = photoNumbers.get(name) ?? (await photoNames())?.indexOf(name);
  return number >= 0 ? photoAt(number) : null;
}

/** Without a date, it is the store's latest. */
function visitAsked(fields) {
  const own = visits.filter((visit) => (visit.store ?? "") === fields.get("store"));
  return fields.has("date") ? own.find((visit) => (visit.date ?? "") === fields.get("date")) : own[0];
}

const subjectAsked = (fields) => subjects.find(({ kind, name }) => fields.get(kind) === name);
