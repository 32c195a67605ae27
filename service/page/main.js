// Lists the stored versions, moves their aliases, and joins the parts of the page.

import { curl, everyItem, send } from "./api.js";
import { $, element, reporting, setOptions, showCurl, table, turns } from "./dom.js";
import { offerFit, setUpFit } from "./fit.js";
import { bandwidthOf, errorOf, kernelOf, kindOf, setUpResult, showResult } from "./result.js";
import { file, setUpUpload } from "./upload.js";

const turn = turns();

let opened = {};

/** Lists a model's versions, by default the first model's, and opens one if `number` is given. */
async function browse(name, number) {
  const overtaken = turn();
  const names = (await everyItem("models")).map(({ model }) => model);
  name ??= names[0];
  const versions = name ? await everyItem(`models/${name}/versions`) : [];
  if (overtaken()) return;
  $("#models").hidden = !name;
  const wanted = versions.find(({ version }) => version === number);
  if (wanted) showResult((opened = wanted), versions);
  const current = versions.findIndex(({ fit }) => fit === opened.fit);
  setOptions($("#model"), names, name);
  setOptions($("#version"), versions.map(({ version }) => version), versions[current]?.version);
  const rows = versions.map(({ version, aliases, target, estimator, cv, test }) => [
    element("button", { onclick: reporting("#models", () => browse(name, version)) }, `Open ${version}`),
    aliases.join(", "), target, kindOf(estimator), kernelOf(estimator), bandwidthOf(estimator), errorOf(cv), errorOf(test),
  ]);
  const headings = ["Version", "Aliases", "Target", "Estimator", "Kernel", "Bandwidth", "CV error", "Test error"];
  $("#versions").replaceChildren(table(headings, rows, current));
}

$("#model").onchange = reporting("#models", () => browse($("#model").value));
$("#alias-form").onsubmit = reporting("#models", async () => {
  const name = $("#model").value;
  const json = { version: Number($("#version").value) };
  const call = { method: "PUT", path: `models/${name}/aliases/${$("#alias").value}`, json };
  showCurl("#models", curl(call));
  await send(call);
  await browse(name);
});

setUpUpload((dataset) => offerFit(dataset, file.name));
setUpFit(browse);
setUpResult();
reporting("#models", () => browse())();
