// Where each product is out and since when: on its own page, on its brand's, on a visit's and on the opening page.

const STOCK_WORDS = { out: "Out", unsure: "Unsure", not_seen: "Not seen", in_stock: "In stock" };
const STOCK_ORDER = Object.keys(STOCK_WORDS);
const byUrgency = (a, b) => STOCK_ORDER.indexOf(a.status) - STOCK_ORDER.indexOf(b.status) || (a.out_since ?? "").localeCompare(b.out_since ?? "");

function stockBadge(row) {
  const since = row.status === "out" && row.out_since ? ` since ${day(row.out_since)}` : "";
  return [badge(row.status, STOCK_WORDS[row.status] + since), row.seen && row.seen !== visits[row.visit].date && h("small", `as seen on ${day(row.seen)}`)];
}

function historyMarks(row) {
  const statuses = [...row.history].map((letter) => STOCK_ORDER.find((status) => status[0] === letter));
  const words = statuses.map((status) => STOCK_WORDS[status]).join(", ");
  return h("span.marks", { title: words, role: "img", "aria-label": words }, statuses.map((status) => h(`i.${status}`)));
}

function outOfStockSection() {
  const out = subjects.filter((subject) => subject.stores_out).map((subject) => ({ ...subject, product: subject.name }));
  return out.length && section("Out of stock", "Open a product to see where it is out, and since when.", table([
    { title: "Product", text: true, by: "product", cell: productName },
    { title: "Out in", by: "stores_out", cell: (row) => counted(row.stores_out, "store") },
  ], out, 6));
}

function visitStockSection(lists) {
  const note = "Of the products that this store must stock, is planned to, or has had. Unsure means that a facing without a sure name may be it.";
  return lists.availability?.length && section("Not in stock", note, table([
    { title: "Product", text: true, by: "product", cell: productName },
    { title: "Status", text: true, by: "out_since", cell: stockBadge },
  ], [...lists.availability].sort(byUrgency), 8));
}

function productHeadline(name, rows) {
  const count = (status) => rows.filter((row) => row.status === status).length, out = rows.filter((row) => row.status === "out");
  if (rows.length === 1) return `${name}: ${STOCK_WORDS[rows[0].status].toLowerCase()}${out[0]?.out_since ? ` since ${day(out[0].out_since)}` : ""}`;
  if (out.length) return `${name} is out in ${number(out.length)} of ${counted(rows.length, "store")}`;
  return `${name} is in stock in ${number(count("in_stock"))} of ${counted(rows.length, "store")}`;
}

async function subjectPage(subject) {
  const page = await pageOf(subject), isProduct = subject.kind === "product", back = h("a.back", { href: "#" }, "‹ Overview");
  if (!page) return [back, h("h1", subject.name), partedNotice("Its stores are")];
  const rows = page.subject_stores.map((row) => ({ ...row, store: storeName(visits[row.visit]) || day(visits[row.visit].date) }));
  rows.sort(isProduct ? byUrgency : (a, b) => b.share - a.share);
  const others = latestVisits.filter((visit) => visit.store).length - rows.length;
  const facts = joined(isKnown(subject.share) && `${percent(subject.share)} of all facings`, subject.gtin,
    others > 0 && `${counted(others, "other store")} neither had it nor must stock it`);
  const products = subjects.filter((each) => !isProduct && each.brand === subject.name).map((each) => ({ ...each, product: each.name }));
  return [
    back,
    h("div.subject", isProduct && thumbnail(subject.name), h("div", h("h1", isProduct && rows.length ? productHeadline(subject.name, rows) : subject.name),
      h("p.scope", subject.brand && [h("a", { href: subjectAddress("brand", subject.brand) }, subject.brand), " · "], facts))),
    section("Stores", isProduct ? "Where it has been out longest comes first." : "The largest share first.", table([
      { title: "Store", text: true, by: "store", cell: (row) => h("a.store", { href: visitAddress(visits[row.visit]) }, row.store) },
      isProduct ? { title: "Status", text: true, by: "out_since", cell: stockBadge } : scoreColumn(rows, "In stock", "availability", false),
      isProduct && { title: "Last visits", text: true, minor: true, cell: historyMarks },
      countColumn(rows, "Facings", "facings"),
      countColumn(rows, "Share", "share", isProduct, percent),
    ], rows, 20)),
    trendSection(page.subject_trend, page.subject_trend, "Over these stores, each as it was last seen by that date."),
    products.length && section("Products", null, table([
      { title: "Product", text: true, by: "product", cell: productName },
      countColumn(products, "Stores out", "stores_out", false), countColumn(products, "Share", "share", false, percent),
    ], products, 10)),
  ];
}
