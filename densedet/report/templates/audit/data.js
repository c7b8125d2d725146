// An audit's tables. See report/audit/parts.py.

const visits = rowsOf(index.visits).map((visit, number) => ({ ...visit, number }));
const latestVisits = visits.filter((visit) => visit.latest);
const subjects = rowsOf(index.subjects);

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

const storeName = (visit) => visit.store ?? (visits.some((each) => each.store) ? "No store" : !visit.date && "No date");
const named = (noun, name) => name && (name.toLowerCase().startsWith(noun.toLowerCase()) ? name : `${noun} ${name}`);
const placeName = (photo) => joined(named("Aisle", photo.aisle), named("Bay", photo.bay));
