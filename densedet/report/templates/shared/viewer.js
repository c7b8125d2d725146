// The dialog that shows one photo, as large as the screen allows.

const viewer = document.getElementById("viewer");
const closeButton = () => h("button", { onclick: () => viewer.close() }, "Close");

/** It leads to the neighbours of the `noun` at `place` among `count`, by calling `step` with -1 or 1. */
function steppingHeader(image, subtitle, noun, place, count, step) {
  const button = (by, words, key) => h("button", { "aria-label": `${words} ${noun}`, "data-key": key,
    disabled: place + by < 0 || place + by >= count, onclick: () => step(by) }, by < 0 ? "‹" : "›");
  return h("header", h("h2", { title: image }, fileName(image), h("small", subtitle)),
    button(-1, "Previous", "ArrowLeft"), button(1, "Next", "ArrowRight"), closeButton());
}

/** In or out, so that what was clicked stays under the pointer. */
function zoom(stage, event) {
  const before = stage.firstChild.getBoundingClientRect();
  stage.classList.toggle("zoomed");
  const after = stage.firstChild.getBoundingClientRect(), factor = after.width / before.width;
  stage.scrollBy(after.x + (event.x - before.x) * factor - event.x, after.y + (event.y - before.y) * factor - event.y);
}

addEventListener("keydown", (event) => viewer.open && [...viewer.querySelectorAll("[data-key]")].find((each) => each.dataset.key === event.key)?.click());
