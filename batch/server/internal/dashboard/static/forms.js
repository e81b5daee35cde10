import { fieldsOf, followRedirect, errorText, send, unreachableText } from "./server.js";

/** Opens dialogs, and sends forms by script, so that an error shows beside what was typed. */
export function handleForms() {
  document.addEventListener("click", ({ target }) => {
    if (!(target instanceof HTMLElement)) return;
    const dialog = document.getElementById(target.dataset.open ?? "");
    if (dialog instanceof HTMLDialogElement) dialog.showModal();
    if ("close" in target.dataset) target.closest("dialog")?.close();
  });
  document.addEventListener("change", ({ target }) => {
    if (target instanceof HTMLInputElement && target.type === "checkbox" && target.form?.role === "search") {
      target.form.requestSubmit();
    }
  });
  document.addEventListener("submit", (event) => {
    const form = event.target;
    if (!(form instanceof HTMLFormElement)) return;
    if (form.role === "search") {
      event.preventDefault();
      search(form);
    } else if (form.method === "post" && !("plain" in form.dataset)) {
      event.preventDefault();
      if (!form.ariaBusy) void post(form, event.submitter);
    }
  });
  // A page that comes back from the browser's history would have busy forms and used idempotency keys.
  addEventListener("pageshow", (event) => {
    if (event.persisted) location.reload();
  });
}

/**
 * Goes to the results of a search, with the empty filters left out of the address.
 * @param {HTMLFormElement} form
 */
function search(form) {
  const url = new URL(form.action);
  url.search = new URLSearchParams([...fieldsOf(form, null)].filter(([, value]) => value !== "")).toString();
  location.assign(url);
}

/**
 * Sends a form. It then goes to the next page, or shows the error in the form.
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 */
async function post(form, button) {
  form.ariaBusy = "true";
  let text = unreachableText;
  try {
    const reply = await send(form.action, { method: "POST", body: fieldsOf(form, button) });
    if (followRedirect(reply)) return;
    text = await errorText(reply);
  } catch {
    // The server did not answer, as the text already says.
  }
  form.ariaBusy = null;
  const problem = form.querySelector(".problem");
  if (problem instanceof HTMLElement) {
    problem.textContent = text;
    problem.hidden = false;
  }
}
