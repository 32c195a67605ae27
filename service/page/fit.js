// Starts a fit, and follows it to its end.

import { curl, json, send } from "./api.js";
import { $, element, reporting, setOptions, showCurl } from "./dom.js";

const SMOOTHING_KERNELS = ["gaussian", "epanechnikov", "tricube", "biweight", "triangular", "uniform"];
const RIDGE_KERNELS = ["gaussian", "matern12", "matern32", "matern52", "laplacian", "linear", "polynomial"];

let dataset = null;

function listFeatures() {
  const others = dataset.columns.filter(({ name }) => name !== $("#target").value);
  const choices = others.map(({ name, missing }) =>
    element("label", {}, element("input", { type: "checkbox", value: name, checked: missing < dataset.rows }), name),
  );
  $("#features").replaceChildren(...choices);
}

function listColumns() {
  const role = { forward: "In the order of", group: "Grouped by" }[$("#scheme").value];
  const names = dataset.columns.map(({ name }) => name);
  const choices = !role ? [] : $("#scheme").value === "forward" ? ["", ...names] : names;
  $("#column-label").hidden = !role;
  $("#column-label span").textContent = role ?? "";
  setOptions($("#column"), choices, null, (name) => name || "the rows");
}

export function offerFit(read, fileName) {
  dataset = read;
  $("#fit").hidden = !dataset;
  if (!dataset) return;
  const likely = dataset.columns.findLast(({ type }) => type === "number");
  setOptions($("#target"), dataset.columns.map(({ name }) => name), likely?.name);
  const stem = fileName.replace(/\.[^.]*$/, "").replace(/[^\w.-]+/g, "-");
  $("#name").value = stem.replace(/^[_.-]+|-+$/g, "").slice(0, 100) || "model";
  $("#state").textContent = $("#fit [role=alert]").textContent = "";
  listFeatures();
  listColumns();
}

function request() {
  const [kind, kernel, bandwidth] = ["#kind", "#kernel", "#bandwidth"].map((id) => $(id).value);
  const [scheme, column] = [$("#scheme").value, $("#column").value];
  const features = [...document.querySelectorAll("#features :checked")].map((box) => box.value);
  if (!features.length) throw new Error("Choose at least one feature.");
  return {
    model: $("#name").value,
    data: dataset.id,
    target: $("#target").value,
    // Unless it is given the features, the service leaves out ids, and says so.
    ...(($("#features input:not(:checked)") || column) && { features }),
    ...(kind && { estimator: { kind, kernel, ...(bandwidth && { bandwidth: Number(bandwidth) }) } }),
    ...(scheme && { cv: { scheme, ...(column && { column }) } }),
  };
}

function showRunning(running) {
  $("#progress").hidden = $("#cancel").hidden = !running;
  $("#start").disabled = running;
  $(running ? "#cancel" : "#start").focus({ preventScroll: true });
}

export function setUpFit(onModel) {
  $("#target").onchange = listFeatures;
  $("#scheme").onchange = listColumns;
  $("#kind").onchange = ({ target: { value: kind } }) => {
    for (const setting of document.querySelectorAll(".setting")) setting.hidden = !kind;
    setOptions($("#kernel"), kind.startsWith("kernel_") ? RIDGE_KERNELS : SMOOTHING_KERNELS, $("#kernel").value);
  };
  $("#fit-form").onsubmit = reporting("#fit", async () => {
    const call = { method: "POST", path: "fits", json: request() };
    showCurl("#fit", curl(call));
    const started = json({ ...call, query: { wait: 0 } });
    const cancel = async () => send({ method: "POST", path: `fits/${(await started).id}/cancel` });
    $("#cancel").onclick = reporting("#fit", cancel);
    $("#progress").value = 0;
    showRunning(true);
    let fit;
    try {
      fit = await started;
      while (fit.state === "queued" || fit.state === "running") {
        $("#state").textContent = fit.state === "queued" ? "Queued" : "Fitting";
        $("#progress").value = fit.progress;
        fit = await json({ path: `fits/${fit.id}`, query: { wait: 0.3 } });
      }
    } finally {
      showRunning(false);
      $("#state").textContent = fit?.state === "cancelled" ? "Cancelled" : "";
    }
    if (fit.state === "failed") throw new Error(fit.error.detail);
    if (fit.state === "succeeded") await onModel(fit.result.model, fit.result.version);
  });
}
