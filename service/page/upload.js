// Takes a file, and shows how the service read it.

import { curl, json } from "./api.js";
import { $, element, reporting, showCurl, showNotices, table, turns } from "./dom.js";
import { addOptions, asQuestion, readOptions, resetOptions } from "./reading.js";
import { state, update, watch } from "./state.js";
import { count, dateOf } from "./words.js";

const turn = turns();

function draw({ fileName, uploading, dataset }) {
  $("#file-name").textContent = fileName ?? "Drop a file here, or choose one";
  $("#shape").textContent = uploading
    ? "Reading…"
    : dataset
      ? `${count(dataset.rows, "row")}, ${count(dataset.columns.length, "column")}`
      : "";
  showNotices($("#read-notices"), dataset?.notices ?? []);
  $("#preview").hidden = !dataset;
  if (!dataset) return;
  const { columns, preview } = dataset;
  const headings = columns.map(({ name, type, missing }) => [
    name,
    element("small", {}, missing ? `${type}, ${missing.toLocaleString("en")} missing` : type),
  ]);
  const cell = (value, type) => (value && type === "date" ? dateOf(value) : value);
  const cells = preview[columns[0].name].map((_, row) =>
    columns.map(({ name, type }) => cell(preview[name][row], type)),
  );
  $("#preview").replaceChildren(table(headings, cells));
}

const upload = reporting("#data", async () => {
  const signal = turn();
  const call = { method: "POST", path: "datasets", query: readOptions("#data"), file: state.file, signal };
  update({ uploading: true, dataset: null });
  try {
    update({ dataset: await json(call) });
  } catch (error) {
    asQuestion("#data", error, upload);
  } finally {
    if (!signal.aborted) {
      update({ uploading: false });
      showCurl("#data", curl(call));
    }
  }
});

function take([file]) {
  if (!file) return;
  // A corrected file of the same name keeps the choices.
  update({ file, fileName: file.name, dataset: null, choices: file.name === state.fileName ? state.choices : null });
  resetOptions("#data", true);
  $("#file").value = "";
  upload();
}

export function setUpUpload() {
  addOptions("#data").onchange = upload;
  $("#file").onchange = (event) => take(event.target.files);
  document.ondragover =
    document.ondragleave =
    document.ondrop =
      (event) => {
        if (event.target === $("#rows") || !event.dataTransfer.types.includes("Files")) return;
        event.preventDefault();
        document.body.classList.toggle("dragging", event.type === "dragover");
        if (event.type === "drop") take(event.dataTransfer.files);
      };
  if (!state.dataset) update({ fileName: null, choices: null });
  watch(["fileName", "uploading", "dataset"], draw);
  watch(["key"], ({ file, dataset, uploading }) => file && !dataset && !uploading && upload());
}
