// Labels that are shrunk further cannot be made out.
const smallestScale = 0.45;

/** Shrinks a graph that is too wide if it can be, and otherwise scrolls to where it needs attention. */
export function fitGraph() {
  const view = document.querySelector(".graph");
  const drawing = view?.querySelector("svg");
  const fit = document.querySelector(".fit");
  if (!view || !drawing || !(fit instanceof HTMLInputElement)) return;
  const scale = view.clientWidth / drawing.width.baseVal.value;
  fit.checked = scale < 1 && scale >= smallestScale;
  fit.addEventListener("change", () => centreOnUrgentNode(view));
  centreOnUrgentNode(view);
}

/**
 * Unlike scrollIntoView, this leaves the page where it is.
 * @param {Element} view
 */
function centreOnUrgentNode(view) {
  const node = view.querySelector(".node:is(.s-failed, .s-error)") ?? view.querySelector(".node.s-running");
  if (!node) return;
  const from = view.getBoundingClientRect();
  const to = node.getBoundingClientRect();
  view.scrollBy(to.x - from.x + (to.width - from.width) / 2, to.y - from.y + (to.height - from.height) / 2);
}
