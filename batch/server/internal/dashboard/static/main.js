import { startEditor } from "./editor.js";
import { handleForms } from "./forms.js";
import { fitGraph } from "./graph.js";
import { refreshPage } from "./live.js";
import { followLog } from "./log.js";

handleForms();
fitGraph();
followLog();
refreshPage(followLog);

const editor = document.getElementById("editor");
if (editor instanceof HTMLFormElement) startEditor(editor);

// Not every browser opens a closed section for a link into it.
function revealTarget() {
  const section = document.getElementById(location.hash.slice(1))?.closest("details");
  if (section) {
    section.open = true;
    section.scrollIntoView();
  }
}
addEventListener("hashchange", revealTarget);
revealTarget();
