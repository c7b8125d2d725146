// Talking to the review's server. Nothing is shown as decided before the server has it on its disk.

let state = null, fault = "", isSending = false;
/** Each is called when the state changes, for as long as its element is in the page. */
const listeners = new Map();

function onState(element, show) {
  listeners.set(element, { show, wasShown: false });
  return element;
}

function tellListeners() {
  for (const [element, listener] of listeners) {
    if (element.isConnected || !listener.wasShown) listener.show();
    else listeners.delete(element);
    listener.wasShown = true;
  }
}

async function ask(path, options) {
  const response = await fetch(path, options).catch(() => null);
  if (!response || response.status === 403) throw new Error("The review has ended, so nothing more is saved. Start it again, and open its new address.");
  const answer = await response.json().catch(() => ({ error: "The review's server failed. See its terminal." }));
  if (answer.error) throw new Error(answer.error);
  return answer;
}

let asked = 0;
/** True if it went well. An answer that a later one has overtaken is dropped. */
async function update(path, options) {
  const own = ++asked;
  try {
    const answer = await ask(path, options);
    if (own === asked || !state) state = answer;
    fault = "";
  } catch (error) {
    fault = error.message;
  }
  tellListeners();
  return !fault;
}

/** A key that is pressed while a decision is on its way would answer a question that is not yet on the screen. */
async function send(request) {
  if (isSending) return false;
  document.body.classList.add("sending");
  isSending = true;
  const isSaved = await update("decide", { method: "POST", body: JSON.stringify(request) });
  isSending = false;
  document.body.classList.remove("sending");
  return isSaved;
}

const undo = () => state.last && send({ undo: state.last.stroke });

/** Follows the audit's figures, and what other tabs decide. */
async function follow() {
  for (;;) {
    const known = JSON.stringify(state?.status), status = await ask(`status?${new URLSearchParams({ known })}`).catch((error) => error);
    if (status instanceof Error) {
      fault = status.message;
      tellListeners();
    } else if (!isSending && JSON.stringify(status) !== JSON.stringify(state?.status)) {
      const isSameWork = state && ["report", "corrections"].every((name) => status[name] === state.status[name]);
      if (isSameWork) (state.status = status), tellListeners();
      else await update("state");
    }
    if (fault || isSending) await new Promise((resolve) => setTimeout(resolve, isSending ? 30 : 1000));
  }
}

const cropAddress = (image, box, side) => `crop?${new URLSearchParams({ image, side, ...(box && { box: box.join("_") }) })}`;

function inWords({ action, value, rows }) {
  const facings = counted(rows, "facing");
  return {
    name: `${facings} named ${value}`, not_product: `${facings} removed`, add_product: `a facing added${value && `, ${value}`}`,
    not_gap: "a gap removed", add_gap: "a gap", ignore: "a region ignored",
    same_shelves: `the same shelves as ${fileName(value)}`, other_shelves: `other shelves than ${fileName(value)}`,
  }[action];
}
