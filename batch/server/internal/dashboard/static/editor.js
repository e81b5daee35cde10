import { fitGraph } from "./graph.js";
import { fieldsOf, followRedirect, errorText, send, unreachableText } from "./server.js";

/** Files that are taken for sample sheets. The server cannot read all of these, but says what to save them as. */
const sheetName = /\.(csv|tsv|xls[xmb]?|ods|numbers)$/i;

/** A text area with line numbers. It sends its text to the server, and shows the result beside it. */
class Editor {
  /** @type {Set<number>} */
  faultyLines = new Set();
  /** Whether the server has accepted the text, so that leaving the page loses nothing. */
  accepted = false;
  /** @type {{name: string, bytes: ArrayBuffer} | null} */
  sheet = null;

  /**
   * @param {HTMLFormElement} form
   * @param {HTMLTextAreaElement} text
   * @param {HTMLElement} gutter
   * @param {HTMLElement} result
   */
  constructor(form, text, gutter, result) {
    this.form = form;
    this.text = text;
    this.gutter = gutter;
    this.result = result;
    this.lineHeight = parseFloat(getComputedStyle(text).lineHeight);
  }

  /** Numbers only the lines in sight, so that a long text costs no more than a short one. */
  drawGutter() {
    const first = Math.floor(this.text.scrollTop / this.lineHeight) + 1;
    const last = this.text.value.split("\n", first + Math.ceil(this.text.clientHeight / this.lineHeight)).length;
    const numbers = [];
    for (let line = first; line <= last; line++) {
      const number = document.createElement("div");
      number.textContent = String(line);
      number.classList.toggle("faulty", this.faultyLines.has(line));
      numbers.push(number);
    }
    this.gutter.replaceChildren(...numbers);
    this.gutter.style.marginTop = `${-(this.text.scrollTop % this.lineHeight)}px`;
  }

  /** @param {number} line */
  selectLine(line) {
    const lines = this.text.value.split("\n", line);
    const end = lines.join("\n").length;
    this.text.focus();
    this.text.setSelectionRange(end - (lines.at(-1) ?? "").length, end);
    this.text.scrollTop = (line - 4) * this.lineHeight;
  }

  /** @param {...Node} nodes */
  showResult(...nodes) {
    this.result.replaceChildren(...nodes);
    this.result.classList.remove("stale");
    fitGraph();
    const lineButtons = [...this.result.querySelectorAll("[data-line]")];
    this.faultyLines = new Set(lineButtons.map((button) => Number(button.getAttribute("data-line"))));
    this.drawGutter();
    this.result.firstElementChild?.scrollIntoView({ block: "nearest" });
  }

  /** @param {string} message */
  showProblem(message) {
    const problem = document.createElement("p");
    problem.className = "problem";
    problem.textContent = message;
    this.showResult(problem);
  }

  /**
   * Sends the text, followed by the sheet if there is one. The other fields go in the query.
   * @param {HTMLElement | null} button
   */
  async post(button) {
    if (this.form.ariaBusy) return;
    this.form.ariaBusy = this.result.ariaBusy = "true";
    try {
      const fields = fieldsOf(this.form, button);
      if (this.sheet) {
        fields.set("sheet", this.sheet.name);
        fields.set("sheet_bytes", String(this.sheet.bytes.byteLength));
      }
      const body = new Blob([this.text.value, this.sheet?.bytes ?? ""]);
      const reply = await send(`${this.form.action}?${fields}`, { method: "POST", body });
      this.accepted = reply.headers.has("Sheaf-Location");
      if (followRedirect(reply)) return;
      if (reply.ok) {
        const fragment = new DOMParser().parseFromString(await reply.text(), "text/html");
        this.showResult(...fragment.body.children);
      } else {
        this.showProblem(await errorText(reply));
      }
    } catch {
      this.showProblem(`${unreachableText} Sending the same text again does nothing twice.`);
    }
    this.form.ariaBusy = this.result.ariaBusy = null;
  }

  /**
   * Sets a field that goes with the text, if the form has it.
   * @param {"file" | "format"} name
   * @param {string} value
   */
  setField(name, value) {
    const field = this.form.querySelector(`[name=${name}]`);
    if (field instanceof HTMLInputElement || field instanceof HTMLSelectElement) field.value = value;
  }

  /**
   * Replaces the text and checks it. The format is reset, so that "one command a line", chosen for
   * one text, is never applied to another.
   * @param {string} text
   * @param {string} fileName names the job if the text is a script
   */
  load(text, fileName) {
    this.setField("file", fileName);
    this.setField("format", "");
    this.text.value = text;
    this.text.scrollTop = 0;
    void this.post(document.getElementById("check"));
  }

  /**
   * Takes a file as the text or as the sample sheet.
   * @param {File | undefined} file
   * @param {boolean} isSheet
   */
  async open(file, isSheet = sheetName.test(file?.name ?? "")) {
    if (!file) return;
    if (file.size > Number(this.form.dataset.maxBytes)) {
      const command = `sheaf submit ${isSheet ? "JOBS --each " : ""}${file.name}`;
      this.showProblem(`${file.name} is too large for this page. Submit it with: ${command}`);
      return;
    }
    const bytes = await file.arrayBuffer().catch(() => null);
    if (!bytes) {
      this.showProblem(`${file.name} cannot be read.`);
      return;
    }
    if (isSheet) {
      this.setSheet({ name: file.name, bytes });
      return;
    }
    try {
      const reply = await send(`${this.form.action}/text`, { method: "POST", body: bytes });
      if (followRedirect(reply)) return;
      if (reply.ok) this.load(await reply.text(), file.name);
      else this.showProblem(`${file.name}: ${await errorText(reply)}`);
    } catch {
      this.showProblem(unreachableText);
    }
  }

  /** @param {{name: string, bytes: ArrayBuffer} | null} sheet */
  setSheet(sheet) {
    this.sheet = sheet;
    document.getElementById("sheet")?.remove();
    const template = document.getElementById("sheet-template");
    if (sheet && template instanceof HTMLTemplateElement) {
      template.after(template.content.cloneNode(true));
      document.querySelector("#sheet b")?.append(sheet.name);
      document.querySelector("#sheet button")?.addEventListener("click", () => this.setSheet(null));
    }
    void this.post(document.getElementById("check"));
  }

  /**
   * Opens the files that are picked, or dropped on the page.
   * @param {HTMLInputElement} picker
   * @param {HTMLInputElement} sheetPicker
   */
  acceptFiles(picker, sheetPicker) {
    // Each picker is emptied afterwards, so that the same file can be chosen again.
    picker.addEventListener("change", async () => {
      await this.open(picker.files?.[0]);
      picker.value = "";
    });
    sheetPicker.addEventListener("change", async () => {
      await this.open(sheetPicker.files?.[0], true);
      sheetPicker.value = "";
    });
    for (const type of /** @type {const} */ (["dragover", "dragleave", "drop"])) {
      document.addEventListener(type, (event) => {
        if (!event.dataTransfer?.types.includes("Files")) return;
        event.preventDefault();
        this.form.classList.toggle("dropping", type === "dragover");
        if (type === "drop") void this.open(event.dataTransfer.files[0]);
      });
    }
  }
}

/** @param {HTMLFormElement} form */
export function startEditor(form) {
  const text = form.querySelector("textarea");
  const gutter = form.querySelector(".gutter");
  const result = document.getElementById("result");
  if (!text || !(gutter instanceof HTMLElement) || !result) return;
  const editor = new Editor(form, text, gutter, result);

  new ResizeObserver(() => editor.drawGutter()).observe(text);
  text.addEventListener("scroll", () => editor.drawGutter());
  text.addEventListener("input", () => {
    result.classList.add("stale");
    editor.drawGutter();
  });
  text.addEventListener("beforeinput", () => {
    const replacesAll = text.selectionEnd - text.selectionStart === text.value.length;
    if (replacesAll) editor.setField("file", "");
  });
  document.getElementById("format")?.addEventListener("change", () => result.classList.add("stale"));
  addEventListener("beforeunload", (event) => {
    if (!editor.accepted && text.value !== text.defaultValue) event.preventDefault();
  });
  text.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) document.getElementById("check")?.click();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    void editor.post(event.submitter);
  });
  document.addEventListener("click", ({ target }) => {
    if (!(target instanceof HTMLElement)) return;
    if (target.dataset.line) editor.selectLine(Number(target.dataset.line));
    if (target.dataset.example) {
      const typed = text.value !== text.defaultValue;
      if (typed && !confirm("Replace your text with this example?")) return;
      text.defaultValue = target.dataset.example;
      editor.load(target.dataset.example, "");
    }
  });
  const picker = document.getElementById("file");
  const sheetPicker = document.getElementById("sheet-file");
  if (picker instanceof HTMLInputElement && sheetPicker instanceof HTMLInputElement) {
    editor.acceptFiles(picker, sheetPicker);
  }
}
