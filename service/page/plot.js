// The open version's pictures.

import { curl, send } from "./api.js";
import { $, button, reporting, setOptions, showCurl, turns } from "./dom.js";
import { state, update, watch } from "./state.js";
import { refOf } from "./words.js";

/** A smaller picture cannot be read, so a narrow screen scrolls it. */
const LEAST_SCALE = 0.8;
const turn = turns();

const showPlot = reporting("#result", async () => {
  const { open, view } = state;
  const [signal, plot] = [turn(), $("#plot")];
  if (!open) return;
  for (const tab of $("#views").children) tab.ariaPressed = tab.textContent === view;
  $("#feature-label").hidden = view !== "Fit" || open.features.length < 2;
  $("#compare-label").hidden = view !== "Fit" || $("#compare").length < 2;
  $("#band-label").hidden = view !== "Fit" || Boolean(open.classes);
  $("#pair").hidden = view !== "Surface" || open.features.length < 3;
  const [name, query] = {
    Fit: ["fit", { feature: $("#feature").value, compare: $("#compare").value, interval: $("#band").value }],
    Surface: ["fit", { surface: [$("#across").value, $("#up").value] }],
    Effects: ["effects", {}],
    "Cross-validation": ["cv", {}],
    Residuals: ["residuals", {}],
  }[view];
  const call = { path: `models/${refOf(open)}/plots/${name}.svg`, query, save: `${name}.svg`, signal };
  showCurl("#result", curl(call));
  plot.ariaBusy = true;
  const response = await send(call).catch((error) => {
    if (!signal.aborted) plot.hidden = true;
    throw error;
  });
  const picture = await response.blob();
  URL.revokeObjectURL(plot.src);
  Object.assign(plot, {
    src: URL.createObjectURL(picture),
    alt: `${view} plot of ${refOf(open)}`,
    hidden: false,
    ariaBusy: false,
  });
});

function offerViews({ open, versions }) {
  $("#plot").hidden = true;
  if (!open) return;
  const { target, features, cv } = open;
  const views = ["Fit", features.length > 1 && "Surface", "Effects", cv && "Cross-validation", "Residuals"];
  $("#views").replaceChildren(...views.filter(Boolean).map((view) => button(view, () => update({ view }))));
  const comparable = versions.filter(
    (other) =>
      other.fit !== open.fit && other.target === target && other.features.every((name) => features.includes(name)),
  );
  setOptions($("#compare"), ["", ...comparable.map((other) => other.version)], "", (number) =>
    number ? `version ${number}` : "nothing",
  );
  setOptions($("#feature"), ["", ...features], "", (name) => name || "the main features");
  setOptions($("#across"), features, features[0]);
  setOptions($("#up"), features, features[1]);
  $("#band").value = "";
  update({ view: "Fit" });
}

export function setUpPlot() {
  for (const id of ["#feature", "#compare", "#band", "#across", "#up"]) $(id).onchange = showPlot;
  $("#plot").onload = ({ target: plot }) => (plot.style.minWidth = `${LEAST_SCALE * plot.naturalWidth}px`);
  $("#plot").onclick = () => $("#plot").classList.toggle("shrunk");
  watch(["open"], offerViews);
  watch(["open", "view"], showPlot);
}
