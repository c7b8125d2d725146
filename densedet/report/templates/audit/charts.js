// Shares over time, as small line charts.

const LINE_COLOURS = ["#1d5fd1", "#0e9488", "#e08a00", "#8250df", "#d6336c", "#4d9a2a", "#00a3d9", "#a0643b"];
const PLOT = { left: 40, right: 308, top: 8, bottom: 108 };

/** Each of `lines` has a `name` and `rows`, with a `date` and a share under `key`. Null with under two dates. */
function chart(title, lines, key) {
  const known = lines.map((line) => ({ ...line, rows: line.rows.filter((row) => row.date && isKnown(row[key])) })).filter((line) => line.rows.length);
  const all = known.flatMap((line) => line.rows), dates = [...new Set(all.map((row) => row.date))].sort();
  if (dates.length < 2) return null;
  const values = all.map((row) => 100 * row[key]), [least, most] = [Math.min(...values), Math.max(...values)];
  const step = [1, 2, 5, 10, 25, 50].find((each) => 3 * each >= most - least);
  const high = Math.min(Math.max(Math.ceil(most / step), 2) * step, 100), low = Math.min(Math.floor(least / step) * step, high - 2 * step);
  const [first, last] = [dates[0], dates.at(-1)].map(Date.parse);
  const x = (date) => PLOT.left + ((PLOT.right - PLOT.left) * (Date.parse(date) - first)) / (last - first);
  const y = (value) => PLOT.bottom - ((PLOT.bottom - PLOT.top) * (value - low)) / (high - low);
  const grid = range(low / step, high / step + 1).map((n) => [
    svg("line", { x1: PLOT.left, x2: PLOT.right, y1: y(n * step), y2: y(n * step) }),
    svg("text", { x: PLOT.left - 6, y: y(n * step) + 4, "text-anchor": "end" }, `${n * step}%`),
  ]);
  const ends = [[dates[0], "start"], [dates.at(-1), "end"]].map(([date, side]) => svg("text", { x: x(date), y: 126, "text-anchor": side }, day(date)));
  const drawn = known.map(({ name, rows }, n) => {
    rows.sort((a, b) => a.date.localeCompare(b.date));
    const points = rows.map((row) => [x(row.date), y(100 * row[key])]);
    return svg("g", { color: LINE_COLOURS[n] }, svg("polyline", { points: points.join(" ") }),
      points.map(([cx, cy], at) => svg("circle", { cx, cy, r: 3 }, svg("title", {}, joined(name, day(rows[at].date), percent(rows[at][key]))))));
  });
  const now = ({ rows }) => h("b", percent(rows.at(-1)[key]));
  return h("figure.panel.chart", h("figcaption", title, !known[0].name && now(known[0])),
    svg("svg", { viewBox: "0 0 320 132", role: "img", "aria-label": `${title} over time` }, grid, ends, drawn),
    known[0].name && h("p.legend", known.map((line, n) => h("span", h("i", { style: `background: ${LINE_COLOURS[n]}` }), `${line.name} `, now(line)))));
}

/** `rows` have the scores by date, and `shares` those of some subjects. */
function trendSection(rows, shares, note) {
  const lines = [...groupBy(shares, (row) => row.subject)].map(([subject, own]) => ({ name: subjects[subject].name, rows: own }));
  const charts = present([
    chart("In stock", [{ rows }], "availability"), chart("Share of shelf", lines, "share"),
    chart("As planned", [{ rows }], "compliance"), chart("Looks empty", [{ rows }], "empty_share"),
  ]);
  return charts.length && section("Over time", note, h("div.charts", charts));
}
