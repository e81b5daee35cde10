export const unreachableText = "The server does not answer. Check your connection and try again.";

/**
 * Sends a request that is marked as a script's. The server then gives errors as text, and names the
 * next page in a header in place of a redirect.
 * @param {string} url
 * @param {RequestInit} [options]
 * @returns {Promise<Response>}
 */
export function send(url, options) {
  return fetch(url, { ...options, headers: { "Sheaf-Script": "1" } });
}

/**
 * Goes to the page that a reply names, and reports whether it named one.
 * @param {Response} reply
 * @returns {boolean}
 */
export function followRedirect(reply) {
  const next = reply.headers.get("Sheaf-Location");
  if (next === null) return false;
  // Where only the fragment differs, assign would not load anything.
  if (next === location.pathname + location.search) location.reload();
  else location.assign(next);
  return true;
}

/**
 * Says why a request was refused. A proxy's page of HTML is not worth showing.
 * @param {Response} reply
 * @returns {Promise<string>}
 */
export async function errorText(reply) {
  const ours = reply.headers.get("Content-Type")?.startsWith("text/plain");
  return ours ? reply.text() : `The request failed with status ${reply.status}. Try again in a moment.`;
}

/**
 * Waits for some time, and then for as long as the tab is out of sight.
 * @param {number} milliseconds
 * @returns {Promise<void>}
 */
export async function sleepUntilVisible(milliseconds) {
  await new Promise((resolve) => setTimeout(resolve, milliseconds));
  while (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}

/**
 * Returns a form's fields, with the button that sent it.
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 * @returns {URLSearchParams}
 */
export function fieldsOf(form, button) {
  return new URLSearchParams([...new FormData(form, button)].map(([name, value]) => [name, String(value)]));
}
