import { fieldsOf, followed, refusal, send, unreachable } from "./server.js";

/** Opens dialogs, and sends forms in such a way that a refusal shows beside what was typed. */
export function handleForms() {
  document.addEventListener("click", ({ target }) => {
    if (!(target instanceof HTMLElement)) return;
    const dialog = document.getElementById(target.dataset.open ?? "");
    if (dialog instanceof HTMLDialogElement) dialog.showModal();
    if ("close" in target.dataset) target.closest("dialog")?.close();
  });
  document.addEventListener("change", ({ target }) => {
    if (target instanceof HTMLInputElement && target.type === "checkbox" && target.form?.role === "search") target.form.requestSubmit();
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
  // A page that comes back from the browser's history would have busy forms and spent keys.
  addEventListener("pageshow", (event) => {
    if (event.persisted) location.reload();
  });
}

/**
 * Leaves empty filters out of the address.
 * @param {HTMLFormElement} form
 */
function search(form) {
  const url = new URL(form.action);
  url.search = new URLSearchParams([...fieldsOf(form, null)].filter(([, value]) => value !== "")).toString();
  location.assign(url);
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 */
async function post(form, button) {
  form.ariaBusy = "true";
  let text = unreachable;
  try {
    const reply = await send(form.action, { method: "POST", body: fieldsOf(form, button) });
    if (followed(reply)) return;
    text = await refusal(reply);
  } catch {
    // The text above says so.
  }
  form.ariaBusy = null;
  const problem = form.querySelector(".problem");
  if (problem instanceof HTMLElement) {
    problem.textContent = text;
    problem.hidden = false;
  }
}
