// One version of a model: its figures, its plots, its candidates and its predictions.

import { curl, json, send } from "./api.js";
import { $, element, figure, reporting, setOptions, showCurl, showNotices, table, turns } from "./dom.js";
import { file, offerOptions, readOptions } from "./upload.js";

const MOST_CANDIDATES = 50;
const plotTurn = turns();

let shown = null;
let view = "Fit";

const path = (rest) => `models/${shown.model}@${shown.version}/${rest}`;

export const kindOf = ({ kind }) => $(`#kind [value=${kind}]`)?.text ?? "Average";
export const kernelOf = ({ kernel, degree }) => (degree ? `${kernel}, degree ${degree}` : kernel);
export const bandwidthOf = ({ bandwidth }) => bandwidth?.map(figure).join(", ");
export const errorOf = (measured) => figure(measured?.mse ?? measured?.log_loss);

const showPlot = reporting("#result", async () => {
  const overtaken = plotTurn();
  for (const tab of $("#views").children) tab.ariaPressed = tab.textContent === view;
  $("#compare-label").hidden = view !== "Fit" || $("#compare").length < 2;
  $("#band-label").hidden = view !== "Fit" || Boolean(shown.classes);
  $("#pair").hidden = view !== "Surface" || shown.features.length < 3;
  const [name, query] = {
    Fit: ["fit", { compare: $("#compare").value, interval: $("#band").value }],
    Surface: ["fit", { surface: [$("#across").value, $("#up").value] }],
    "Cross-validation": ["cv", {}],
    Residuals: ["residuals", {}],
  }[view];
  const call = { path: path(`plots/${name}.svg`), query, save: `${name}.svg` };
  const plot = $("#plot");
  showCurl("#result", curl(call));
  plot.ariaBusy = true;
  const picture = await (await send(call)).blob();
  if (overtaken()) return;
  URL.revokeObjectURL(plot.src);
  const alt = `${view} plot of ${shown.model}@${shown.version}`;
  Object.assign(plot, { src: URL.createObjectURL(picture), alt, hidden: false, ariaBusy: false });
});

const showCandidates = reporting("#result", async () => {
  const subject = shown;
  if (!$("#candidates").open || !subject.cv) return;
  const { candidates, chosen, metric, comparison } = await json({ path: path("cv") });
  if (subject !== shown) return;
  const best = candidates.filter(({ error }) => error != null).sort((a, b) => a.error - b.error);
  const listed = [...new Set([candidates[chosen], ...(comparison?.slice(1) ?? []), ...best])].slice(0, MOST_CANDIDATES);
  const rows = listed.map(({ settings, error, standard_error }) => [
    kindOf(settings), kernelOf(settings), bandwidthOf(settings), figure(settings.ridge), figure(error), figure(standard_error),
  ]);
  const headings = ["Estimator", "Kernel", "Bandwidth", "Ridge", metric === "mse" ? "MSE" : "Log-loss", "Standard error"];
  const ranking = table(headings, rows, 0);
  ranking.createCaption().textContent = `The choice, ${comparison ? "the best of each other kind, " : ""}then the next best.`;
  $("#candidates div").replaceChildren(ranking);
});

function showSummary({ estimator, cv, test, rows }) {
  const metric = shown.classes ? "log-loss" : "MSE";
  const facts = {
    Estimator: kindOf(estimator),
    Kernel: kernelOf(estimator),
    Bandwidth: bandwidthOf(estimator),
    Ridge: figure(estimator.ridge),
    [`CV ${metric} (${cv?.scheme})`]: cv && [errorOf(cv), figure(cv.standard_error)].filter(Boolean).join(" ± "),
    [`Test ${metric}`]: errorOf(test),
    Rows: rows.used.toLocaleString("en") + (rows.dropped ? ` (${rows.dropped.toLocaleString("en")} dropped)` : ""),
  };
  const known = Object.entries(facts).filter(([, value]) => value != null);
  const entry = ([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value));
  $("#summary").replaceChildren(...known.map(entry));
}

/** `versions` are all those of its model. */
export function showResult(version, versions) {
  shown = version;
  const { model, target, features, estimator, cv } = shown;
  $("#welcome").hidden = true;
  $("#result").hidden = $("#predict").hidden = false;
  $("#result-title").textContent = `${model}@${shown.version} predicts ${target}`;
  showSummary(shown);
  showNotices($("#fit-notices"), shown.notices);
  const views = ["Fit", features.length > 1 && "Surface", cv && "Cross-validation", "Residuals"].filter(Boolean);
  const choose = ({ target: tab }) => {
    view = tab.textContent;
    showPlot();
  };
  $("#views").replaceChildren(...views.map((name) => element("button", { onclick: choose }, name)));
  view = "Fit";
  const comparable = versions.filter(
    (other) => other !== shown && other.target === target && other.features.every((name) => features.includes(name)),
  );
  const numbers = ["", ...comparable.map((other) => other.version)];
  setOptions($("#compare"), numbers, "", (number) => (number ? `version ${number}` : "nothing"));
  setOptions($("#across"), features, features[0]);
  setOptions($("#up"), features, features[1]);
  $("#candidates").hidden = !cv;
  $("#candidates div").replaceChildren();
  if (($("#interval").disabled = Boolean(shown.classes))) $("#interval").value = "";
  $("#result-title").focus();
  showPlot();
  showCandidates();
}

async function download() {
  const [rows, section] = $("#rows").files.length ? [$("#rows").files[0], "#predict"] : [file, "#data"];
  if (!rows) throw new Error(`Choose a file with the columns ${shown.features.join(", ")}.`);
  const call = {
    method: "POST",
    path: path("predict"),
    query: { ...readOptions(section), interval: $("#interval").value },
    file: rows,
    accept: "text/csv",
    save: `${shown.model}-${shown.version}-predictions.csv`,
  };
  showCurl("#predict", curl(call));
  showNotices($("#predict-notices"), []);
  const response = await send(call).catch((error) => offerOptions(section, error));
  showNotices($("#predict-notices"), JSON.parse(response.headers.get("Kernelwright-Notices") ?? "[]"));
  const href = URL.createObjectURL(await response.blob());
  element("a", { href, download: call.save }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function setUpResult() {
  for (const id of ["#compare", "#band", "#across", "#up"]) $(id).onchange = showPlot;
  $("#candidates").ontoggle = showCandidates;
  // Another file has options of its own: what settled the table could misread it.
  const reading = Object.assign($("#data .reading").cloneNode(true), { hidden: true });
  $("#predict-notices").after(reading);
  $("#rows").onchange = () => {
    reading.hidden = !$("#rows").files.length;
    reading.querySelector("form").reset();
  };
  $("#predict-form").onsubmit = reporting("#predict", download);
}
