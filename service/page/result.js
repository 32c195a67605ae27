// The open version: how good it is, and what it is made of.

import { json } from "./api.js";
import { $, clearError, element, reporting, showNotices, table, turns } from "./dom.js";
import { state, watch } from "./state.js";
import { count, dateOf, estimatorOf, figure, heldOutOf, percent, refOf, schemeOf, verdict } from "./words.js";

const MOST_CANDIDATES = 50;
const METRICS = { mse: "MSE", log_loss: "Log-loss", deviance: "Deviance" };
const turn = turns();

function verdicts(version) {
  const { target, inputs, test, cv } = version;
  const { rows, groups, future } = heldOutOf(version);
  const dated = inputs.some(({ name, type }) => name === future?.column && type === "date");
  const ahead =
    future &&
    `Up to ${figure(future.horizon)} ${dated ? "days ahead" : future.column ? `ahead in ${future.column}` : "rows ahead"}`;
  const uses = [
    ["On new rows like these", rows],
    [`For a new ${groups?.column}`, groups],
    [ahead, future],
    ["On the test rows", test],
  ];
  const sentences = uses.filter(([, errors]) => errors).map(([where, errors]) => verdict(where, errors, target));
  if (!sentences.length) sentences.push("This version's error was not measured. Score a test file below.");
  return [
    ...sentences.map((text) => element("p", {}, text)),
    ...(cv?.estimate ? [element("small", {}, `These figures are estimates. ${cv.estimate}`)] : []),
  ];
}

function facts({ estimator, family, exposure, targets, classes, cv, rows, wild_rows, features }) {
  const known = Object.entries({
    Estimator: estimatorOf(estimator),
    Noise: family,
    Exposure: exposure,
    Targets: targets && `${Object.keys(targets).length}, of which the first is shown`,
    Labels: classes && (classes.length > 5 ? classes.length : classes.join(", ")),
    Features: features.length > 3 ? features.length : features.join(", "),
    Rows: rows.used.toLocaleString("en") + (rows.dropped ? ` (${rows.dropped.toLocaleString("en")} dropped)` : ""),
    "Wild rows": wild_rows?.length,
    "Checked by": cv && schemeOf(cv),
  }).filter(([, value]) => value != null);
  return known.map(([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value)));
}

function settings({ inputs, features, bandwidths, estimator }) {
  const end = (value) => (typeof value === "string" ? dateOf(value) : figure(value, 6));
  const widths = new Map(
    bandwidths ? Object.entries(bandwidths) : features.map((name, at) => [name, estimator.bandwidth?.[at]]),
  );
  const columns = inputs.map(({ name, min, max, levels }) => [
    name,
    figure(widths.get(name)),
    levels ? count(levels.length, "label") : `${end(min)} to ${end(max)}`,
  ]);
  const members = (estimator.members ?? [estimator]).map((member) => [
    percent(member.weight ?? 1),
    figure(member.ridge),
    estimatorOf(member),
  ]);
  return [table(["Feature", "Bandwidth", "In training"], columns), table(["Weight", "Ridge", "Estimator"], members)];
}

const showCandidates = reporting("#result", async () => {
  const signal = turn();
  if (!$("#candidates").open || !state.open?.cv) return;
  const { candidates, chosen, metric, comparison, features } = await json({
    path: `models/${refOf(state.open)}/cv`,
    signal,
  });
  const best = candidates.filter(({ error }) => error != null).sort((a, b) => a.error - b.error);
  const listed = comparison ?? [...new Set([candidates[chosen], ...best])].slice(0, MOST_CANDIDATES);
  const named = ({ bandwidth }) => bandwidth?.map((width, at) => `${features[at]} ${figure(width)}`).join(", ");
  const rows = listed.map(({ settings: own, error, standard_error }) => [
    figure(error, 4),
    figure(standard_error),
    estimatorOf(own),
    figure(own.ridge),
    named(own),
  ]);
  const current = comparison ? comparison.findIndex(({ settings: own }) => own.members) : 0;
  const ranking = table([METRICS[metric], "Standard error", "Estimator", "Ridge", "Bandwidth"], rows, current);
  ranking.createCaption().textContent = comparison
    ? "The average and what was tried for it, on the same rows."
    : "The choice, then the next best.";
  $("#candidates div").replaceChildren(ranking);
});

const inPageTerms = ({ detail }) => ({ detail: detail.replace('send family: "gaussian"', "set Noise to Gaussian") });

function draw({ open }) {
  $("#welcome").hidden = Boolean(open);
  $("#result").hidden = !open;
  document.title = open ? `${refOf(open)} · Kernelwright` : "Kernelwright";
  clearError("#result");
  $("#candidates div").replaceChildren();
  showCandidates();
  if (!open) return;
  const link = element("a", { href: `#${refOf(open)}`, title: "A link to this version" }, refOf(open));
  $("#result-title").replaceChildren(link, ` predicts ${open.target}`);
  $("#verdict").replaceChildren(...verdicts(open));
  $("#summary").replaceChildren(...facts(open));
  showNotices($("#fit-notices"), open.notices.map(inPageTerms));
  $("#settings div").replaceChildren(...settings(open));
  $("#candidates").hidden = !open.cv;
  $("#result-title").focus({ preventScroll: true });
  $("#result").scrollIntoView();
}

export function setUpResult() {
  $("#candidates").ontoggle = showCandidates;
  watch(["open"], draw);
}
