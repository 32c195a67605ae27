// The fit's form.

import { curl, json, retryKey } from "./api.js";
import { carriedOver, firstChoices, fitRequest, isFeature, isLocal, widthOf } from "./choices.js";
import { $, clearError, element, reporting, setOptions, showCurl, showNotices } from "./dom.js";
import { followOwn } from "./jobs.js";
import { unusableFeature } from "./refusals.js";
import { state, update, watch } from "./state.js";

const SMOOTHING_KERNELS = ["gaussian", "epanechnikov", "tricube", "biweight", "triangular", "uniform"];
const RIDGE_KERNELS = ["gaussian", "matern12", "matern32", "matern52", "laplacian", "linear", "polynomial"];

const fields = $("#fit-form").elements;
const kernelsOf = (kind) => (isLocal(kind) ? SMOOTHING_KERNELS : RIDGE_KERNELS);
const choose = (changes) => update({ choices: { ...state.choices, ...changes } });
const toggled = (names, name, wanted) => [...names.filter((other) => other !== name), ...(wanted ? [name] : [])];

function offerColumns({ dataset, choices, fileName }) {
  $("#fit").hidden = !dataset;
  clearError("#fit");
  showCurl("#fit");
  if (!dataset) return;
  const namesOf = (...types) => dataset.columns.filter(({ type }) => types.includes(type)).map(({ name }) => name);
  const names = namesOf("number", "date", "category");
  const boxes = (name, values) =>
    values.map((value) => element("label", {}, element("input", { type: "checkbox", name, value }), value));
  for (const role of ["target", "column"]) setOptions(fields[role], ["", ...names]);
  for (const role of ["group", "time"]) setOptions(fields[role], ["", ...names], "", (name) => name || "Find it");
  setOptions(fields.exposure, ["", ...namesOf("number")], "", (name) => name || "None");
  $("#features").replaceChildren(...boxes("features", names));
  $("#categories").replaceChildren(...boxes("categories", namesOf("number")));
  const [kept, lost] = choices ? carriedOver(choices, dataset) : [firstChoices(dataset, fileName), []];
  const detail = `The table no longer has ${lost.join(", ")}. Check the target and the features.`;
  showNotices($("#choice-notices"), lost.length ? [{ detail }] : []);
  update({ choices: kept });
}

function drawChoices({ dataset, choices, models }) {
  if (!dataset || !choices) return;
  const { kind, scheme, target, group, time, exposure, categories } = choices;
  if (fields.kernel.length !== kernelsOf(kind).length) setOptions(fields.kernel, kernelsOf(kind));
  for (const [name, value] of Object.entries(choices)) {
    if (typeof value === "string" && fields[name].value !== value) fields[name].value = value;
  }
  for (const box of document.querySelectorAll("#features input")) {
    box.parentNode.hidden = box.value === target;
    Object.assign(box, {
      checked: isFeature(box.value, choices),
      disabled: [group, time, exposure].includes(box.value),
    });
  }
  const ticked = dataset.columns.filter(({ name }) => isFeature(name, choices));
  $("#ticked").textContent = `(${ticked.length} of ${dataset.columns.length - Boolean(target)})`;
  for (const box of document.querySelectorAll("#categories input")) box.checked = categories.includes(box.value);
  const width = widthOf(choices);
  const shown = { kernel: kind, window: isLocal(kind), bandwidth: kind && width !== "span", span: width === "span" };
  // A disabled field is not validated, and a hidden one could not say what is wrong with it.
  for (const [name, wanted] of Object.entries(shown)) fields[name].disabled = $(`#${name}-label`).hidden = !wanted;
  const role = { forward: "In the order of", group: "Grouped by" }[scheme];
  $("#column-label").hidden = !role;
  $("#column-label span").textContent = role ?? "";
  fields.column.required = scheme === "group";
  fields.column.options[0].text = scheme === "group" ? "" : "the rows";
  const namesake = models.find(({ model }) => model === choices.model);
  $("#namesake").textContent = namesake
    ? `This adds a version to ${namesake.model}, which predicts ${namesake.target}.`
    : "";
}

function read({ target: { name, value, checked } }) {
  const { unticked, categories, kernel } = state.choices;
  if (name === "features") choose({ unticked: toggled(unticked, value, !checked) });
  else if (name === "categories") choose({ categories: toggled(categories, value, checked) });
  else if (name === "kind") choose({ kind: value, kernel: kernelsOf(value).includes(kernel) ? kernel : "gaussian" });
  else choose({ [name]: value });
}

async function submit(request) {
  const call = { method: "POST", path: "fits", json: request };
  showCurl("#fit", curl(call));
  update({ submitting: true });
  return json({ ...call, query: { wait: 0 }, once: retryKey() }).finally(() => update({ submitting: false }));
}

/** The service refuses an id among named features, and only it can tell one: the page unticks it and asks again. */
async function fit() {
  const { dataset } = state;
  const leftOut = [];
  showNotices($("#choice-notices"), []);
  for (let request = fitRequest(state.choices, dataset); ;) {
    try {
      return await followOwn(await submit(request), dataset.id);
    } catch (error) {
      if (dataset !== state.dataset)
        throw Object.assign(error, { section: "#activity", message: `${request.model}: ${error.message}` });
      const unusable = unusableFeature(error.message, request.features);
      if (!unusable || request.features.length === 1) throw error;
      request = { ...request, features: toggled(request.features, unusable.name, false) };
      choose({ unticked: toggled(state.choices.unticked, unusable.name, true) });
      leftOut.push({ detail: `${unusable.reason}, so it was unticked.` });
      showNotices($("#choice-notices"), leftOut);
    }
  }
}

export function setUpFit() {
  $("#fit-form").oninput = read;
  $("#fit-form").onsubmit = reporting("#fit", fit);
  $("#all").onclick = () => choose({ unticked: [] });
  $("#none").onclick = () => choose({ unticked: state.dataset.columns.map(({ name }) => name) });
  watch(["dataset"], offerColumns);
  watch(["choices", "models"], drawChoices);
  watch(["submitting", "ownFits", "dataset"], ({ submitting, ownFits, dataset }) => {
    $("#start").disabled = submitting || Object.values(ownFits).includes(dataset?.id);
  });
}
