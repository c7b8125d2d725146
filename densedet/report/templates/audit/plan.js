// The plan and the shelf, side by side.

const PLAN_WORDS = { ok: "As planned", empty: "Empty", wrong_product: "Wrong product", unknown: "Unknown", not_seen: "Not seen", unplanned: "Not in the plan" };
const OPEN_BAYS = 2;

const planTitle = (facing) =>
  joined(facing.product ?? "Unknown product", PLAN_WORDS[facing.status], facing.status === "wrong_product" && facing.found && `found ${facing.found}`, facing.note);

/** Pointing at a facing in the plan or on the shelf lights it up in both. */
function twinned(facing, element) {
  (facing.twins ??= []).push(element);
  const light = (on) => () => facing.twins.forEach((twin) => twin.classList.toggle("lit", on));
  return filled(element, { onpointerenter: light(true), onpointerleave: light(false) }, []);
}

function planDrawing(facings) {
  const levels = [...groupBy(facings, (facing) => facing.level)].sort(([a], [b]) => a - b);
  return h("div.plan", levels.map(([, own]) => {
    const tiers = 1 + Math.max(...own.map((facing) => facing.tier));
    const cells = own.map((facing) => {
      const place = { left: facing.left, width: facing.right - facing.left, bottom: facing.tier / tiers, height: 1 / tiers };
      const style = Object.entries(place).map(([name, share]) => `${name}: ${100 * share}%`).join(";");
      return twinned(facing, h(`div.cell.${facing.status}`, { style, title: planTitle(facing) }, thumbnail(facing.product) || h("span", facing.product)));
    });
    return h("div.level", h("div", cells), h("small", named("Shelf", own[0].shelf)));
  }));
}

async function shelfDrawing(visit, facings) {
  const byPhoto = groupBy(facings.filter((facing) => isKnown(facing.photo)), (facing) => facing.photo);
  const photos = await photosAt([...byPhoto.keys()].sort((a, b) => a - b));
  return [...groupBy(photos, (photo) => photo.section).values()].map((linked) => {
    const marks = linked.flatMap((photo) => byPhoto.get(photo.number).map((facing) => [photo, facing]));
    const scene = new Scene(linked, 1100, (scene) => {
      const [x1, y1, x2, y2] = boundsOf(marks.flatMap(([photo, facing]) => scene.polygon(photo, cornersOf(facing))));
      const margin = 0.03 * Math.max(x2 - x1, y2 - y1, 1);
      return [x1 - margin, y1 - margin, x2 + margin, y2 + margin];
    });
    for (const [photo, facing] of marks) {
      const shape = twinned(facing, scene.box(photo, cornersOf(facing), `planned ${facing.status}`, planTitle(facing)));
      shape.onclick = () => (location.hash = photoAddress(visit, photo, cornersOf(facing)));
    }
    return scene.element;
  });
}

/** A shelf's facings with the same fault make one line. */
function faultTable(facings) {
  const faults = facings.filter((facing) => ["empty", "wrong_product", "unplanned"].includes(facing.status));
  const lines = [...groupBy(faults, (facing) => JSON.stringify([facing.level, facing.product, facing.status, facing.found, facing.note])).values()];
  return lines.length && table([
    { title: "Shelf", text: true, cell: (line) => [line[0].shelf, line[0].position && h("small", `position ${[...new Set(line.map((facing) => facing.position))].join(", ")}`)] },
    { title: "Product", text: true, cell: ([facing]) => [productName(facing), facing.note && h("small", facing.note)] },
    { title: "Its place", text: true, cell: (line) => [
      badge(line[0].status, `${PLAN_WORDS[line[0].status]}${line.length > 1 ? ` × ${line.length}` : ""}`),
      line[0].found && h("small", `holds ${line[0].found}`),
    ] },
  ], lines, 8);
}

function planSection(visit, lists) {
  if (!lists.planograms?.length) return null;
  const unplanned = lists.unplanned.map((facing) => ({ ...facing, status: "unplanned" }));
  const facingsOf = groupBy([...lists.compliance, ...unplanned], (facing) => facing.bay);
  const holder = h("div.column"), bays = [...lists.planograms].sort((a, b) => (a.score ?? 2) - (b.score ?? 2));

  function bayPanel(bay, place) {
    const body = h("div"), facings = facingsOf.get(bay.bay) ?? [];
    async function draw() {
      if (body.hasChildNodes()) return;
      if (!facings.length) return fill(body, h("p.note", "No photo of this visit shows this bay."));
      const shelf = h("figure", h("figcaption", "Shelf")), planned = facings.filter((facing) => facing.status !== "unplanned");
      fill(body, h("div.sides", h("figure", h("figcaption", "Plan"), planDrawing(planned)), shelf), faultTable(facings));
      filled(shelf, {}, [await shelfDrawing(visit, facings)]);
    }
    const counts = Object.entries(PLAN_WORDS).map(([status, words]) => bay[status] && badge(status, `${number(bay[status])} ${words.toLowerCase()}`));
    const score = isKnown(bay.score) ? `${percent(bay.score, 0)} as planned` : facings.length ? "Could not be judged" : "Not seen";
    return h("details.panel", { open: place < OPEN_BAYS && facings.length > 0, ontoggle: draw }, h("summary", h("b", joined(named("Bay", bay.bay), score)), counts), body);
  }
  const note = "The score is of the planned facings that could be judged. Unknown and unseen ones count neither way.";
  return section("Plan and shelf", note, holder, inSteps(holder, bays, bayPanel, 10));
}
