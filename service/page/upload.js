// Takes a file, and shows how the service read it.

import { curl, json } from "./api.js";
import { $, element, reporting, showCurl, showNotices, table, turns } from "./dom.js";

export let file = null;

export const readOptions = () => Object.fromEntries(new FormData($("#read-options")));

/** Opens the reading options if the error asks for one of them. */
export function offerOptions(error) {
  if (Object.keys(readOptions()).some((name) => new RegExp(`${name}[=\`]`).test(error.message))) {
    $("#reading").open = true;
  }
  throw error;
}

function show({ rows, columns, preview, notices = [] }) {
  $("#shape").textContent = `${rows.toLocaleString("en")} rows, ${columns.length} columns`;
  showNotices($("#read-notices"), notices);
  const headings = columns.map(({ name, type, missing }) => [
    name,
    element("small", {}, missing ? `${type}, ${missing.toLocaleString("en")} missing` : type),
  ]);
  const cell = (value, type) => {
    if (typeof value === "number") return Number.isInteger(value) ? value : Number(value.toPrecision(7));
    return type === "date" ? value?.replace(/T00:00(:00)?Z?$/, "") : value;
  };
  const cells = preview[columns[0].name].map((_, row) => columns.map(({ name, type }) => cell(preview[name][row], type)));
  $("#preview").replaceChildren(table(headings, cells));
  $("#preview").hidden = false;
}

/** `onDataset` hears null as each reading starts, then the dataset. */
export function setUpUpload(onDataset) {
  const turn = turns();
  const upload = reporting("#data", async () => {
    if (!file) return;
    const overtaken = turn();
    const call = { method: "POST", path: "datasets", query: readOptions(), file };
    onDataset(null);
    $("#file-name").textContent = file.name;
    $("#shape").textContent = "Reading…";
    $("#preview").hidden = true;
    showNotices($("#read-notices"), []);
    try {
      const dataset = await json(call);
      if (overtaken()) return;
      show(dataset);
      onDataset(dataset);
    } catch (error) {
      if (overtaken()) return;
      $("#shape").textContent = "";
      offerOptions(error);
    }
    showCurl("#data", curl(call));
  });
  const take = ([chosen]) => {
    if (!chosen) return;
    file = chosen;
    $("#read-options").reset(); // What settled one file could misread the next.
    $("#file").value = ""; // So that a corrected file of the same name can be chosen.
    upload();
  };
  $("#file").onchange = (event) => take(event.target.files);
  $("#read-options").onchange = upload;
  document.ondragover = document.ondragleave = document.ondrop = (event) => {
    if (event.target === $("#rows") || !event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", event.type === "dragover");
    if (event.type === "drop") take(event.dataTransfer.files);
  };
}
