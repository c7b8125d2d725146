// The opening page and a visit's page.

const main = document.getElementById("page"), notices = document.getElementById("notices");
const opening = latestVisits.length === 1 ? latestVisits[0] : null;

const partedNotice = (subject) =>
  h("p.notice", `${subject} not in this file, which is kept small enough to mail. To see everything, open it beside its folder report_files.`);

function tiles(totals) {
  const tile = (label, figure, note) => h("div.tile", h("span", label), h("b", figure), h("small", note));
  const compared = isKnown(totals.newly_empty);
  const change = isKnown(totals.facings_change) && `${totals.facings_change ? signed(totals.facings_change) : "no change"} on the shelves that were seen again`;
  return h("div.tiles",
    tile("Looks empty", percent(totals.empty_share), totals.gaps && `room for about ${counted(totals.missing_facings, "facing")}`),
    tile("Facings", number(totals.facings), change || (totals.doubtful_links ? "some may count twice" : "each counted once")),
    compared && [
      tile("Newly empty", number(totals.newly_empty), `and ${number(totals.still_empty)} still empty`),
      tile("Refilled", number(totals.refilled), totals.not_seen ? `and ${number(totals.not_seen)} not seen this time` : "since they were last seen"),
    ],
    !compared && totals.not_seen && tile("Not seen", number(totals.not_seen), "earlier gaps that no photo shows"),
    isKnown(totals.availability) && tile("In stock", percent(totals.availability, 0), `${number(totals.products_out)} out`),
    isKnown(totals.plan_ok) && tile("As planned", percent(totals.compliance, 0), `${number(totals.plan_unknown)} unknown, ${number(totals.plan_not_seen)} not seen`),
    tile("Photos", number(totals.photos), totals.to_retake ? `${number(totals.to_retake)} to take again` : "none to take again"));
}

function visitColumns(rows) {
  const emptiest = rows.reduce((most, visit) => Math.max(most, visit.empty_share), 0) || 1;
  const empty = (visit) => (visit.retake ? badge("still_empty", "Take again") : [bar(visit.empty_share / emptiest, "gap"), percent(visit.empty_share)]);
  return [
    { title: "Looks empty", by: "empty_share", cell: empty },
    countColumn(rows, "Gaps", "gaps", false),
    scoreColumn(rows, "In stock", "availability"),
    scoreColumn(rows, "As planned", "compliance"),
    countColumn(rows, "Newly empty", "newly_empty"),
    countColumn(rows, "Refilled", "refilled"),
    countColumn(rows, "Facings", "facings"),
    countColumn(rows, "Photos", "photos"),
    rows.some((visit) => visit.to_retake) && countColumn(rows, "Take again", "to_retake"),
  ];
}

function storeSection() {
  const hasStores = latestVisits.some((visit) => visit.store);
  const name = (visit) => h("a.store", { href: visitAddress(visit) }, hasStores ? storeName(visit) : day(visit.date) || "No date");
  return section(hasStores ? "Stores" : "Visits", "The emptiest first. A heading ranks them by it. Open one for its gaps, changes and photos.", table([
    { title: hasStores ? "Store" : "Visit", text: true, by: hasStores ? "store" : "date", cell: name },
    hasStores && latestVisits.some((visit) => visit.date) && { title: "Visit", text: true, minor: true, by: "date", cell: (visit) => h("span.day", day(visit.date)) },
    ...visitColumns(latestVisits),
  ], latestVisits, 10));
}

function historySection(all) {
  const history = all.map((visit) => ({ ...visit, facings: visit.own_facings, gaps: visit.own_gaps, empty_share: visit.own_empty_share, retake: visit.own_retake }));
  const name = (visit) => h("a.store.day", { href: visitAddress(visit) }, day(visit.date) || "No date");
  const note = "Each visit's totals are of the shelves that it saw. Only what is newly empty or refilled compares like with like.";
  return history.length > 1 && section("All visits", note, table([{ title: "Visit", text: true, by: "date", cell: name }, ...visitColumns(history)], history, 6));
}

function openingPage() {
  const first = rowsOf(index.first), products = rowsOf(index.products);
  return [
    h("h1", index.headline), h("p.scope", index.scope), tiles(index.totals), notices, storeSection(), outOfStockSection(),
    first.length && section("Refill first", "The largest and likeliest gaps, and only the first few of any one visit.", cards(first, null, first.length)),
    trendSection(rowsOf(index.trend), rowsOf(index.leader_trend), "Over all stores, each as it was last seen by that date."),
    missingSection(products),
    shareSection(products, rowsOf(index.brands), "In the share by width, each visit weighs as much as its facings."),
  ];
}

function visitNotices(visit) {
  const unmatched = visit.previous_date && !isKnown(visit.facings_change);
  return [
    !visit.latest && "This is not the latest visit.",
    visit.earlier_facings && `This visit missed some shelves. ${counted(visit.earlier_facings, "facing")} and their gaps count as they were last seen, since ${day(visit.oldest_date)}.`,
    visit.retake && "Take this visit again: under half of its photos could be assessed, so it has no share of empty shelf.",
    visit.doubtful_links && `Some photos may overlap (${number(visit.doubtful_links)}), but the evidence was too weak to link them. Their facings may count twice.`,
    visit.doubtful_comparison && "These shelves only look like those of the visit before. Check the crops before you trust a change.",
    unmatched && `No shelf was recognised from an earlier visit, so nothing is compared.`,
  ].map((text) => text && h("p.notice", text));
}

async function visitPage(visit) {
  const lists = await listsOf(visit), dateOf = (each) => each.date ?? "";
  const history = visits.filter((each) => each.store === visit.store).sort((a, b) => dateOf(b).localeCompare(dateOf(a)));
  const shares = rowsOf(index.leader_shares).filter((row) => visits[row.visit].store === visit.store).map((row) => ({ ...row, date: visits[row.visit].date }));
  const none = isKnown(visit.gaps) ? "No gap was found" : "No shelf could be assessed";
  const found = visit.gaps ? `${counted(visit.gaps, "gap")}${visit.latest ? " to refill" : ""}` : none;
  const sections = present(lists ? [
    refillSection(visit, lists), visitStockSection(lists), changeSections(visit, lists), missingSection(lists.products ?? []),
    shareSection(lists.products ?? [], lists.brands ?? [], ""), planSection(visit, lists), retakeSection(visit, lists), photoSection(visit, lists),
    trendSection(history.map((each) => ({ ...each, empty_share: each.state_empty_share })), shares, "With the shelves that a visit missed as they were last seen."),
    historySection(history),
  ] : []);
  const choice = (each) => h("option", { selected: each === visit }, `${day(each.date) || "No date"}${each.latest ? " (latest)" : ""}`);
  const chosen = (event) => (location.hash = visitAddress(history[event.target.selectedIndex]));
  return [
    !opening && h("a.back", { href: "#" }, "‹ Overview"),
    h("div.title",
      h("div", h("h1", visit.store ? `${found} at ${visit.store}` : found),
        h("p.scope", joined(visit.date && `Visit of ${day(visit.date)}`, visit.previous_date && `the one before was on ${day(visit.previous_date)}`) || "The photos have no date")),
      history.length > 1 && h("select", { "aria-label": "Visit", onchange: chosen }, history.map(choice))),
    tiles(visit), visitNotices(visit), visit === opening && notices, !lists && partedNotice("This visit's gaps and photos are"),
    sections.length > 2 && h("nav", sections.map((each) => h("button", { onclick: () => each.scrollIntoView() }, each.dataset.title))),
    sections,
  ];
}
