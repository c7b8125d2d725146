// Buttons that have a key, and the field for a product's name.

/** `key` is as `KeyboardEvent.key` gives it, in small letters. */
const keyed = (key, words, onclick, kind = "plain") =>
  h(`button.${kind}`, { "data-press": key, onclick }, words, h("kbd", { enter: "↵", delete: "Del" }[key] ?? key.toUpperCase()));

function pressKeyed(event) {
  if (event.target.matches("input, select") || event.altKey || event.repeat) return;
  const isUndo = (event.ctrlKey || event.metaKey) && event.key === "z", key = isUndo ? "u" : event.key.toLowerCase();
  if ((event.ctrlKey || event.metaKey) && !isUndo) return;
  if (key === "enter" && event.target.matches("a, button:not(.crop)")) return;
  const button = [...(viewer.open ? viewer : document).querySelectorAll("[data-press]")].find((each) => each.dataset.press === key && each.checkVisibility());
  if (button) event.preventDefault(), button.click();
}

/** Enter gives `onName` what was typed, or the known product that the arrow keys have chosen. */
function nameField(label, onName) {
  const input = h("input", { type: "text", placeholder: label, "aria-label": label, autocomplete: "off", maxlength: 200 });
  const list = h("div.matches", { role: "listbox" });
  let found = [], chosen = -1;
  const give = (name) => name.trim() && (input.blur(), onName(name.trim()));
  const show = () => fill(list, found.slice(0, 6).map((name, at) =>
    h("div", { role: "option", "aria-selected": `${at === chosen}`, onpointerdown: () => give(name) }, name)),
    found.length > 6 && h("small", `and ${number(found.length - 6)} more: type on`));
  input.oninput = () => {
    const words = plain(input.value).split(/\s+/).filter(Boolean);
    found = words.length ? state.products.map(({ name }) => name).filter((name) => words.every((word) => plain(name).includes(word))) : [];
    chosen = -1;
    show();
  };
  input.onkeydown = (event) => {
    event.stopPropagation();
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) (chosen = Math.min(Math.max(chosen + step, -1), Math.min(found.length, 6) - 1)), show();
    else if (event.key === "Enter" && !event.isComposing) give(found[chosen] ?? input.value);
    else if (event.key === "Escape") input.blur();
    else return;
    event.preventDefault();
  };
  return Object.assign(h("div.name", input, list), { input });
}

/** The figures, what keeps them back, and the last decision with its undo. */
function statusBar() {
  const bar = h("div.status", { role: "status" });
  return onState(bar, () => {
    const is_current = state?.status.is_current, figures = is_current ? state.status.figures : state?.estimate, trouble = fault || state?.status.fault;
    fill(bar, state && [
      h("span.figures", { class: !is_current && "stale" }, joined(counted(figures.facings, "facing"), isKnown(figures.gaps) && counted(figures.gaps, "gap"))),
      state.facings && h("span.named", `${percent(state.named / state.facings, 0)} named`),
      h("span.decisions", counted(state.decisions, "decision")),
      state.last && keyed("u", h("span", `Undo: ${inWords(state.last)}`), undo, "undo"),
    ], trouble && h("p.notice", { role: "alert" }, trouble));
  });
}
