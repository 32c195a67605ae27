// Takes a file, and shows how the service read it.

import { curl, json } from "./api.js";
import { $, element, reporting, showCurl, showNotices, table, turns } from "./dom.js";

export let file = null;

export const readOptions = (section) => Object.fromEntries(new FormData($(`${section} .reading form`)));

/** Opens the section's reading options if the error asks for one of them. */
export function offerOptions(section, error) {
  if (Object.keys(readOptions(section)).some((name) => new RegExp(`${name}[=\`]`).test(error.message))) {
    $(`${section} .reading`).open = true;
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
    const call = { method: "POST", path: "datasets", query: readOptions("#data"), file };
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
      offerOptions("#data", error);
    }
    showCurl("#data", curl(call));
  });
  const take = ([chosen]) => {
    if (!chosen) return;
    file = chosen;
    $("#data form").reset(); // What settled one file could misread the next.
    $("#file").value = ""; // So that a corrected file of the same name can be chosen.
    upload();
  };
  $("#file").onchange = (event) => take(event.target.files);
  $("#data form").onchange = upload;
  document.ondragover = document.ondragleave = document.ondrop = (event) => {
    if (event.target === $("#rows") || !event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", event.type === "dragover");
    if (event.type === "drop") take(event.dataTransfer.files);
  };
}
