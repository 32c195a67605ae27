// What the open version learned, and the rows that it gets most wrong.

import { curl, json } from "./api.js";
import { $, element, reporting, showCurl, showNotices, table, turns } from "./dom.js";
import { state, watch } from "./state.js";
import { figure, percent, refOf } from "./words.js";

const MOST_ODD_ROWS = 10;
const turn = turns();

function effectsTable({ items }, { target, inputs, classes, exposure }) {
  const byLabel = (own) => [...new Map(own.map((item) => [item.label, item.importance])).values()];
  const importance = new Map(
    [...Map.groupBy(items, ({ feature }) => feature)].map(([name, own]) => [name, byLabel(own).reduce((a, b) => a + b, 0)]),
  );
  const most = Math.max(...importance.values()) || 1;
  const ranked = items.toSorted((a, b) => importance.get(b.feature) - importance.get(a.feature));
  const rows = ranked.map(({ feature, level, reference, label, estimate, lower, upper }, at) => {
    const dated = inputs.some(({ name, type }) => name === feature && type === "date");
    const step = level == null ? `one ${dated ? "day later" : "more"}` : `${reference} → ${level}`;
    const [first, value] = [feature !== ranked[at - 1]?.feature, importance.get(feature)];
    return [
      element("span", {}, feature, element("small", {}, step + (label == null ? "" : `, on ${label}`))),
      element(
        lower > 0 || upper < 0 ? "strong" : "span",
        {},
        figure(estimate) ?? "–",
        element("small", {}, lower == null ? "not determined" : `${figure(lower)} to ${figure(upper)}`),
      ),
      first ? element("span", {}, element("meter", { value, max: most }), element("small", {}, figure(value, 2))) : "",
    ];
  });
  const changed = classes ? `the probability of ${classes.length > 2 ? "each label" : classes[1]}` : target;
  $("#effects-hint").textContent =
    `The average change in ${changed}${exposure ? ` per ${exposure}` : ""}, with the other features held still. ` +
    "It is bold where its 95% interval leaves out 0. Importance is the rise in squared error without the feature.";
  return table(["Feature", "Effect", "Importance"], rows);
}

const showEffects = reporting("#matters", async (signal) => {
  const { open } = state;
  const call = { path: `models/${refOf(open)}/effects`, signal };
  showCurl("#matters", curl(call));
  $("#effects-hint").textContent = "Working out the effects…";
  const found = await json(call).finally(() => signal.aborted || ($("#effects-hint").textContent = ""));
  $("#effects").replaceChildren(effectsTable(found, open));
  showNotices($("#effects-notices"), found.notices ?? []);
});

const showOddRows = reporting("#odd", async (signal) => {
  const { open } = state;
  const { row, target, prediction, residual } = await json({ path: `models/${refOf(open)}/residuals`, signal });
  const wild = new Set(open.wild_rows);
  const worst = [...row.keys()]
    .filter((at) => residual[at] != null)
    .sort((a, b) => Math.abs(residual[b]) - Math.abs(residual[a]))
    .slice(0, MOST_ODD_ROWS);
  const rows = worst.map((at) => [
    `${row[at]}${wild.has(row[at]) ? " (wild, so left out)" : ""}`,
    ...(open.classes
      ? [target[at], percent(1 - Math.abs(residual[at]))]
      : [figure(target[at], 6), figure(prediction[at], 4), figure(residual[at])]),
  ]);
  const headings = ["Row", open.target, ...(open.classes ? ["Its probability"] : ["Predicted", "Off by"])];
  $("#odd .scroll").replaceChildren(table(headings, rows));
});

function draw({ open }) {
  const signal = turn();
  for (const id of ["#effects", "#effects-notices", "#odd .scroll"]) $(id).replaceChildren();
  $("#matters").hidden = !open;
  $("#odd").hidden = !open?.held_out;
  if (open) showEffects(signal);
  $("#odd").ontoggle = () => $("#odd").open && showOddRows(signal);
  if (open?.held_out) $("#odd").ontoggle();
}

export function setUpInsight() {
  watch(["open", "key"], draw);
}
