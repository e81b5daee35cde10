import { errorText, sleepUntilVisible, send, unreachableText } from "./server.js";

const maxLetters = 1 << 19;
// eslint-disable-next-line no-control-regex -- a terminal's codes for colours and the cursor
const terminalCodes = /\x1b\[[0-9;?]*[A-Za-z]/g;

/** The address of the log that is being followed. */
let current = "";

/** Starts to follow the page's log, unless it is followed already. */
export function followLog() {
  const view = document.getElementById("log");
  if (view?.dataset.log && view.dataset.log !== current) {
    current = view.dataset.log;
    void follow(view, current);
  }
}

/**
 * Polls a log until it ends, or the page turns to another.
 * @param {HTMLElement} view
 * @param {string} url
 */
async function follow(view, url) {
  const decoder = new TextDecoder();
  let offset = 0;
  let text = "";
  view.textContent = "";
  view.removeAttribute("data-cut");
  for (let growing = true; growing && url === current; await sleepUntilVisible(700)) {
    try {
      const reply = await send(`${url}&from=${offset}`);
      const from = reply.headers.get("Sheaf-From");
      if (from === null) {
        view.dataset.status = await errorText(reply);
        continue;
      }
      const bytes = await reply.arrayBuffer();
      if (url !== current) return;
      growing = reply.headers.get("Sheaf-Growing") === "true";
      // The server skips ahead when more has come than a page can use.
      const skipped = Number(from) > offset;
      text = (skipped ? "" : text) + decoder.decode(bytes, { stream: growing });
      if (skipped || text.length > maxLetters) view.toggleAttribute("data-cut", true);
      text = text.slice(-maxLetters);
      offset = Number(from) + bytes.byteLength;
      if (bytes.byteLength > 0 || !growing) show(view, text);
      view.dataset.status = growing ? "Waiting for more…" : offset === 0 ? "The job printed nothing." : "";
    } catch {
      view.dataset.status = unreachableText;
    }
  }
}

/**
 * Shows text much as a terminal would, and stays at the end if the reader is there.
 * @param {HTMLElement} view
 * @param {string} text
 */
function show(view, text) {
  const atEnd = view.scrollHeight - view.scrollTop - view.clientHeight < 40;
  const lines = text.replace(terminalCodes, "").split("\n");
  const plain = lines.map((line) => line.split("\r").findLast((part) => part !== "") ?? "").join("\n");
  const shown = view.firstChild;
  // Appending keeps the reader's selection, which replacing the text would drop.
  if (shown instanceof Text && plain.startsWith(shown.data)) shown.appendData(plain.slice(shown.length));
  else view.textContent = plain;
  if (atEnd) view.scrollTop = view.scrollHeight;
}
