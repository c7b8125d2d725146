// Gaps to refill, and what became of the last visit's, as cards with the place before and now.

const STATUS_WORDS = {
  newly_empty: () => "Newly empty",
  still_empty: (place) => (place.empty_since ? `Empty since ${day(place.empty_since)}` : "Still empty"),
  refilled: () => "Refilled",
  not_seen: () => "Not seen this time",
};

function thumbnail(product) {
  const picture = product && inPage(`product ${product}`);
  return picture && h("img.thumbnail", { src: picture, alt: "" });
}

/** The crops of a place, each a link to its photo. `page` is the visit whose page the card is on, or null. */
function beforeAndNow(place, page, aspect) {
  const visit = visits[place.visit];
  const sides = [
    { prefix: "before_", word: "Before", date: visits[place.before_visit]?.date, kind: place.status === "newly_empty" ? "stocked" : "gap" },
    { prefix: "", word: place.seen === visit.date ? "Now" : "Last seen", date: place.seen, kind: place.status === "refilled" ? "stocked" : "gap" },
  ].filter(({ prefix }) => place[`${prefix}picture`]);
  return sides.map(({ prefix, word, date, kind }) => {
    const photo = Object.fromEntries(["picture", "width", "height"].map((name) => [name, place[prefix + name]]));
    const box = cornersOf(place, prefix), caption = (place.before_picture || place.seen !== visit.date) && h("span.when", joined(word, day(date)));
    const link = { href: photoAddress(page, { image: place[`${prefix}image`], number: place[`${prefix}photo`] }, box), "aria-label": "Open the photo" };
    return h("a", link, crop(photo, box, aspect / sides.length, kind), caption);
  });
}

function placeCard(place, page, aspect, priority) {
  const visit = visits[place.visit], isGap = isKnown(place.confidence);
  const room = isGap ? `Room for ${place.missing_facings}` : `Had room for ${place.missing_facings}`;
  const where = place.image && joined(placeName(place), place.row && `Row ${place.row}`, fileName(place.image));
  const product = place.product && place.status !== "refilled" && h("p.product", thumbnail(place.product), h("span",
    h("b", `Probably ${place.products.replaceAll("; ", " and ")}`), place.because && h("small", `because ${place.because}`)));
  const status = place.status && (place.grown ? badge("newly_empty", "Has grown") : badge(place.status, STATUS_WORDS[place.status](place)));
  return h("article.card",
    h("div.crops", beforeAndNow(place, page, aspect)),
    h("div.text",
      h("h3", priority && h("span.priority", `${priority}`), room, status),
      !page && h("p", h("a", { href: visitAddress(visit) }, joined(storeName(visit), day(visit.date)))),
      place.grown && place.empty_since && place.status === "still_empty" && h("small", `Partly empty since ${day(place.empty_since)}`),
      product,
      h("small", { title: place.image }, joined(where, isGap && `${percent(place.confidence, 0)} likely`))));
}

/** `total` is how many there are, of which the page may hold only the first. */
function cards(places, page, step, total = places.length) {
  const grid = h("div.cards"), aspect = places.some((place) => place.before_picture && place.picture) ? 2 : 1.7;
  const card = (place) => placeCard(place, page, aspect, page && isKnown(place.confidence) && place.rank + 1);
  const rest = total > places.length && `This page lists the first ${number(places.length)} of ${number(total)}. The tables have them all.`;
  return [grid, inSteps(grid, places, card, step), rest && h("p.note", rest)];
}

function refillSection(visit, lists) {
  if (!visit.gaps) return null;
  const note = `${visit.latest ? "" : "As it stood at this earlier visit. "}The largest and likeliest gaps come first.`;
  return section("Refill first", note, cards(lists.gaps, visit, 9, visit.gaps));
}

function changeSections(visit, lists) {
  return [
    visit.refilled && section("Refilled", "Empty when last seen, and stocked now.", cards(lists.refilled, visit, 3, visit.refilled)),
    visit.not_seen && section("Not seen", "Empty when last seen. No photo of this visit shows these places, or something hides them, so they may still be.",
      cards(lists.not_seen, visit, 3, visit.not_seen)),
  ];
}
