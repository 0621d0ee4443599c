// Cards change by themselves, and a decided one shrinks. Either can slide a button under a pointer
// that was aiming at another, so a button takes no click until it has been still for a moment.

const STILL_MS = 500;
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
