// Cards change by themselves, and a decided one shrinks. Either can slide a button under a pointer
// that was aiming at another, so a button takes no click until it has been still for a moment.

const STILL_MS = 500;
const RETRY_MS = 200;
const BUTTONS = ".approval [data-decides]";

const timers = new WeakMap();
let places = new Map();

function measure() {
  const buttons = [...document.querySelectorAll(BUTTONS)];
  return new Map(buttons.map((button) => [button.id, Math.round(button.getBoundingClientRect().top)]));
}

document.addEventListener("htmx:beforeSwap", () => (places = measure()));

document.addEventListener("htmx:afterSwap", () => {
  for (const [id, top] of measure()) {
    if (places.get(id) === top) continue;
    const button = document.getElementById(id);
    button.ariaDisabled = "true";
    clearTimeout(timers.get(button));
    timers.set(button, setTimeout(() => (button.ariaDisabled = null), STILL_MS));
  }
});

document.addEventListener("click", (event) => event.target.closest(BUTTONS)?.ariaDisabled && event.preventDefault());

// A refresh gives way to what the reader has sent, whose answer may be the newer one, and tries again.
document.addEventListener("htmx:beforeOnLoad", (event) => {
  const { elt, target } = event.detail;
  if (!elt.matches("[data-refreshes]")) return;
  if (target.isConnected && !target.querySelector(".htmx-request")) return;
  event.preventDefault();
  setTimeout(() => elt.parentElement.dispatchEvent(new Event("card:changed")), RETRY_MS);
});
