// Making elements, and putting numbers and dates into words. Users' text only ever becomes text nodes.

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== null && value !== undefined && value !== false) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}
const present = (children) => children.flat(Infinity).filter((child) => child);

/** `h("p.soft", {title}, ...children)`. The attributes are optional, and children that are falsy are left out. */
function h(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  const element = filled(document.createElement(name), attributes, children);
  element.classList.add(...classes);
  return element;
}
const svg = (name, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);
const fill = (element, ...children) => element.replaceChildren(...present(children));

const isKnown = (value) => value !== null && value !== undefined;
const number = (value) => (isKnown(value) ? value.toLocaleString("en") : "–");
const signed = (value) => (value > 0 ? `+${number(value)}` : number(value).replace("-", "−"));
const percent = (share, digits = 1) => (isKnown(share) ? `${(100 * share).toFixed(digits)}%` : "–");
const counted = (count, noun) => `${number(count)}\u00a0${noun}${count === 1 ? "" : "s"}`;
const joined = (...parts) => parts.filter(Boolean).join(" · ");
const sum = (rows, name) => rows.reduce((total, row) => total + row[name], 0);
const range = (start, end) => Array.from({ length: Math.max(end - start, 0) }, (_, n) => start + n);
const fileName = (image) => image.split("/").at(-1).replace(/^(.*)#t=(\d+\.\d)\d$/, "$2 s of $1");
const MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
const day = (iso) => (iso ? [+iso.slice(8), MONTHS[iso.slice(5, 7) - 1], iso.slice(0, 4)].join("\u00a0") : "");

const badge = (kind, text) => h(`span.badge.${kind}`, text);
const bar = (share, kind = "plain") => h(`span.bar.${kind}`, h("i", { style: `width: ${100 * Math.min(share, 1)}%` }));

function section(title, note, ...children) {
  return h("section", { "data-title": title }, h("h2", title), note && h("p.note", note), children);
}

/** Puts the first `step` items into `holder`, and gives a button that adds more. */
function inSteps(holder, items, render, step, words = "Show more") {
  const button = h("button.more", { onclick: () => add(Math.max(shown, 4 * step)) });
  let shown = 0;
  function add(asked) {
    const count = items.length - shown <= (4 / 3) * asked ? items.length : asked; // a button for so few saves no room
    holder.append(...items.slice(shown, shown + count).map((item, place) => render(item, shown + place)));
    shown += count;
    button.textContent = `${words} (${number(items.length - shown)} left)`;
    button.hidden = shown >= items.length;
  }
  add(step);
  return button;
}

/** Each column has a `title` and a `cell` function. One with `by` can be sorted by, and on a phone a `minor` one
 * goes under the others. */
function table(allColumns, rows, step, pinned = []) {
  const columns = allColumns.filter(Boolean), body = h("tbody"), more = h("div");
  const classOf = (column) => `${column.text ? "" : "value"} ${column.minor ? "minor" : ""}`;
  const line = (row) => h("tr", columns.map((column) => h("td", { class: classOf(column), "data-title": column.minor && column.title }, column.cell(row))));
  const show = (ordered) => (fill(body), fill(more, inSteps(body, ordered, line, step)));

  function sortBy(column, heading) {
    const rising = heading.ariaSort ? heading.ariaSort === "descending" : column.text || column.worstIsLeast;
    const compare = (a, b) => (column.text ? a.localeCompare(b, "en", { numeric: true }) : a - b) * (rising ? 1 : -1);
    for (const other of headings) other.ariaSort = null;
    heading.ariaSort = rising ? "ascending" : "descending";
    const known = groupBy(rows, (row) => isKnown(row[column.by]));
    show([...(known.get(true) ?? []).sort((a, b) => compare(a[column.by], b[column.by])), ...(known.get(false) ?? [])]);
  }
  const headings = columns.map((column, place) => {
    const title = column.by ? h("button", { onclick: () => sortBy(column, headings[place]) }, column.title) : column.title;
    return h("th", { class: classOf(column) }, title);
  });
  show(rows);
  return h("div.panel", h("div.scroll", h("table", h("thead", h("tr", headings)), body, h("tfoot", pinned.map(line)))), more);
}

/** A column of counts, if any row has one. */
function countColumn(rows, title, by, minor = true, format = number) {
  return rows.some((row) => isKnown(row[by])) && { title, by, minor, cell: (row) => format(row[by]) };
}

/** A column of scores, which sorts the worst first. */
function scoreColumn(rows, title, by, minor = true) {
  const column = countColumn(rows, title, by, minor, (share) => percent(share, 0));
  return column && { ...column, worstIsLeast: true };
}
