import { followRedirect, sleepUntilVisible, send } from "./server.js";

/**
 * Keeps the page up to date for as long as its main element has data-live, which is the number of
 * seconds between two fetches.
 * @param {() => void} afterChange
 */
export async function refreshPage(afterChange) {
  const main = document.querySelector("main");
  const offline = document.getElementById("offline");
  let took = 0;
  while (main?.dataset.live && offline) {
    // A page that is costly, such as a search of a huge batch, is asked for less often.
    await sleepUntilVisible(Math.max(1000 * Number(main.dataset.live), Math.min(10 * took, 60_000)));
    const start = performance.now();
    try {
      const reply = await send(location.pathname + location.search);
      if (followRedirect(reply)) return;
      if (reply.status === 404) return location.reload();
      const fresh = new DOMParser().parseFromString(await reply.text(), "text/html").querySelector("main");
      offline.hidden = reply.ok;
      if (reply.ok && fresh) {
        patchNode(main, fresh);
        afterChange();
      }
    } catch {
      offline.hidden = false;
    }
    took = performance.now() - start;
  }
}

/**
 * Makes a node equal to a fresh one with the fewest changes, which keeps focus, selection, scrolling
 * and what is being typed.
 * @param {Node} old
 * @param {Node} fresh
 */
function patchNode(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.matches("dialog[open]")) return;
  if (old.hasAttribute("data-log")) {
    // The content of a log belongs to log.js.
    old.setAttribute("data-log", fresh.getAttribute("data-log") ?? "");
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patchChildren(old, fresh);
}

/**
 * Patches each child with its fresh counterpart. They are paired by id, or else by their order.
 * @param {Element} old
 * @param {Element} fresh
 */
function patchChildren(old, fresh) {
  /** @param {Node} node */
  const kind = (node) => node.nodeName + (node instanceof Element ? "#" + node.id : "");
  const unpaired = [...old.childNodes];
  const children = [...fresh.childNodes].map((child) => {
    const at = unpaired.findIndex((node) => kind(node) === kind(child));
    if (at < 0) return child;
    const [kept] = unpaired.splice(at, 1);
    patchNode(kept, child);
    return kept;
  });
  for (const node of unpaired) node.remove();
  // Moving an element would make it lose the focus, so the text nodes are moved round it instead.
  let next = old.firstChild;
  for (const child of children) {
    const keptElement = child instanceof Element && child.parentNode === old;
    while (keptElement && next && !(next instanceof Element)) next = next.nextSibling;
    if (child === next) next = next.nextSibling;
    else old.insertBefore(child, next);
  }
}
