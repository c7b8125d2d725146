// Share of shelf, and the products that are missing, gone or new.

const breakable = (name) => name.split(/(?=_)/).map((piece) => [h("wbr"), piece]);
const productName = (row) =>
  h("span.product", thumbnail(row.product), h("span", row.product ? h("a", { href: subjectAddress("product", row.product) }, breakable(row.product)) : h("i", "Unknown"), row.brand && h("small", row.brand)));

/** One bar of all facings: the largest brands, the others, and those that have no name. */
function stackedShares(known, unknown, nameOf) {
  const largest = known.slice(0, LINE_COLOURS.length).map((row, n) => [nameOf(row), row.share, LINE_COLOURS[n]]);
  const others = ["Others", sum(known.slice(LINE_COLOURS.length), "share"), "#94a0b0"];
  const pieces = [...largest, others, ["Unknown", sum(unknown, "share"), "var(--hatched)"]].filter(([, share]) => share);
  return h("div.panel.stacked",
    h("div.stack", pieces.map(([name, share, colour]) => h("i", { title: name, style: `flex: ${1000 * share}; background: ${colour}` }))),
    h("p.legend", pieces.map(([name, share, colour]) => h("span", h("i", { style: `background: ${colour}` }), `${name} `, h("b", percent(share))))));
}

function shareTable(title, known, unknown, nameOf) {
  const all = [...known, ...unknown], largest = Math.max(...unknown.map((row) => row.share), known[0]?.share ?? 0, 1e-9);
  const isUnknown = (row) => unknown.includes(row);
  return table([
    { title, text: true, by: title.toLowerCase(), cell: (row) => (isUnknown(row) ? h("i", "Unknown") : nameOf(row)) },
    countColumn(all, "Facings", "facings", false),
    countColumn(all, "Change", "facings_change", false, signed),
    { title: "Share", by: "share", cell: (row) => [bar(row.share / largest, isUnknown(row) ? "unknown" : "plain"), percent(row.share)] },
    countColumn(all, "By width", "width_share", true, percent),
  ], known, 8, unknown);
}

function shareSection(products, brands, note) {
  if (!products.length) return null;
  const split = (rows, isNamed) => [rows.filter((row) => isNamed(row) && (row.facings || row.facings_change)), rows.filter((row) => !isNamed(row))];
  const byProduct = split(products, (row) => isKnown(row.product)), byBrand = split(brands, (row) => row.known);
  const brandName = (row) => row.brand ?? "No brand given";
  const brandLink = (row) => (row.brand ? h("a", { href: subjectAddress("brand", row.brand) }, row.brand) : brandName(row));
  const unknown = `${percent(sum(byProduct[1], "share"))} of the facings could not be named, and count as unknown.`;
  return section("Share of shelf", `${unknown} ${note}`,
    brands.length ? stackedShares(...byBrand, brandName) : stackedShares(...byProduct, (row) => row.product),
    h("div.pair.shares", brands.length && shareTable("Brand", ...byBrand, brandLink), shareTable("Product", ...byProduct, productName)));
}

function missingSection(products) {
  const missing = products.filter((row) => row.product && row.missing_facings).sort((a, b) => b.missing_facings - a.missing_facings);
  const storesOf = (row, status) => row[`stores_${status}`] ?? 0;
  const withStatus = (status) => products.filter((row) => row.product && (row.status === status || storesOf(row, status)))
    .sort((a, b) => storesOf(b, status) - storesOf(a, status));
  const amount = (row, status) =>
    storesOf(row, status) ? `in ${counted(storesOf(row, status), "store")}`
      : status === "new" ? counted(row.facings, "facing") : `had ${counted(row.previous_facings, "facing")}`;
  const moves = [
    ["gone", "Gone since the last visit"], ["new", "New since the last visit"], ["not_seen", "Their place was not seen"],
  ].filter(([status]) => withStatus(status).length);
  if (!missing.length && !moves.length) return null;
  const left = (row) => (row.facings ? number(row.facings) : isKnown(row.facings) ? badge("newly_empty", "None") : badge("unknown", "No picture"));
  return section(moves.length ? "Missing, gone and new" : "Missing products",
    missing.length && "A gap's product is a guess, from the last visit, the plan or its neighbours.",
    h("div.pair",
      missing.length && table([
        { title: "Probably missing", text: true, by: "product", cell: productName },
        countColumn(missing, "Stores", "stores_with_gaps", false),
        countColumn(missing, "Facings missing", "missing_facings", false),
        { title: "On the shelf", by: "facings", cell: left },
      ], missing, 8),
      moves.length && h("div.column", moves.map(([status, title]) =>
        table([{ title, text: true, cell: productName }, { title: "", cell: (row) => amount(row, status) }], withStatus(status), 5)))));
}
