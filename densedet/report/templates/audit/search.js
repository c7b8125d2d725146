// The search box, for products, brands, stores and photos.

const FOUND = 8;
const PLAIN_LETTERS = { ß: "ss", ø: "o", æ: "ae", œ: "oe", ł: "l", đ: "d", ı: "i" };

/** Without case, accents or the underscores of a file's name. */
const plain = (text) =>
  text.normalize("NFKD").toLowerCase().replace(/\p{M}/gu, "").replace(/[ßøæœłđı]/g, (letter) => PLAIN_LETTERS[letter]).replaceAll("_", " ");

/** Each kind's items, with the texts that they are found by. */
const searched = cached(async () => {
  const visitOf = (photo) => visits.findLast((visit) => visit.first_photo <= photo);
  const subjectLink = (each) => h("a", { href: subjectAddress(each.kind, each.name) }, h("b", each.name),
    each.stores_out ? badge("out", `Out in ${counted(each.stores_out, "store")}`) : ` ${each.kind}`);
  return [
    ["stores", latestVisits.filter((visit) => visit.store), (visit) => visit.store, (visit) => h("a", { href: visitAddress(visit) }, h("b", visit.store), ` ${day(visit.date)}`)],
    ["products", subjects, (each) => `${each.name} ${each.gtin ?? ""}`, subjectLink],
    ["photos", (await photoNames()) ?? [], (image) => image, (image, number) => h("a", { href: photoAddress(visitOf(number), { image, number }) }, image)],
  ].map(([noun, items, textOf, link]) => ({ noun, texts: items.map((item) => plain(textOf(item))), link: (at) => link(items[at], at) }));
});

function search() {
  const label = subjects.length ? "Product, store or photo" : "Find a store or photo";
  const results = h("div.results"), input = h("input", { type: "search", placeholder: label, "aria-label": label });
  input.oninput = async () => {
    const kinds = await searched(), asked = plain(input.value).trim(), words = asked.split(/\s+/);
    const lists = kinds.map(({ noun, texts, link }) => {
      const found = asked ? [...texts.keys()].filter((at) => words.every((word) => texts[at].includes(word))) : [];
      found.sort((a, b) => (texts[b].trim() === asked) - (texts[a].trim() === asked));
      const holder = h("div");
      return found.length && [holder, inSteps(holder, found, link, FOUND, `Show more ${noun}`)];
    });
    fill(results, lists, asked && !lists.some(Boolean) && h("span", "Nothing found"));
  };
  input.onkeydown = (event) => event.key === "Enter" && results.querySelector("a")?.click();
  results.onclick = (event) => event.target.closest("a") && ((input.value = ""), fill(results));
  return h("div.search", input, results);
}
