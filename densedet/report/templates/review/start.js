// Joining the report. Its own script runs after this one, and asks `editing` for the queue and the viewer.

window.editing = { page: queuePage, viewer: editorContent };

/** The report's data are those of one audit. A newer one is loaded when nobody is in the middle of something. */
function reloadIfOutdated() {
  const isBusy = /[#&](review|photo)=/.test(location.hash) || document.activeElement.matches("input");
  if (state && state.status.report !== loadedReport && state.status.is_current && !isBusy && !fault) location.reload();
}

addEventListener("DOMContentLoaded", () => {
  document.getElementById("tools").prepend(h("a.to-queue", { href: hashOf({ review: "all" }) }, "Review"));
  document.querySelector(".brand").textContent = "Report";
  main.before(statusBar());
  onState(document.body, reloadIfOutdated);
  addEventListener("hashchange", reloadIfOutdated);
  addEventListener("keydown", (event) => (moveInSheet(event), pressKeyed(event)));
  // A button that was clicked must not keep the Enter key.
  addEventListener("click", (event) => event.detail && event.target.closest("[data-press], .kinds a, .to-queue")?.blur());
  follow();
});
