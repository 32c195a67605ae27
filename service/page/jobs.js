// Follows unfinished fits, in a bar that stays in view whatever else the page shows.

import { json, pause, send } from "./api.js";
import { $, button, clearError, confirmed, element, reporting } from "./dom.js";
import { show } from "./models.js";
import { omit, state, update, watch } from "./state.js";
import { refOf } from "./words.js";

const MOST_FOUND = 10;
const STATES = { queued: "Queued", running: "Fitting", unreachable: "Reconnecting" };

/** To its end, through any loss of the network. */
async function follow(fit) {
  const own = fit.id in state.ownFits;
  try {
    while (fit.state in STATES) {
      update({ fits: { ...state.fits, [fit.id]: fit } });
      if (!own) await pause(1000); // A browser has few connections, so only its own fits hold one open.
      fit = await json({ path: `fits/${fit.id}`, query: { wait: own ? 0.5 : 0 }, retries: [] }).catch(async (error) => {
        if (error.status < 500 && error.status !== 429) throw error;
        await pause(1000);
        return { ...fit, state: "unreachable" };
      });
    }
    return fit;
  } finally {
    update({ fits: omit(state.fits, fit.id), ownFits: omit(state.ownFits, fit.id) });
  }
}

/** Opens the version that the fit makes, or throws its error. */
export async function followOwn(started, dataset) {
  clearError("#activity");
  $("#state").textContent = "";
  update({ ownFits: { ...state.ownFits, [started.id]: dataset } });
  const fit = await follow(started);
  if (fit.state === "failed") throw new Error(fit.error.detail);
  if (fit.state === "succeeded") show(refOf(fit.result));
  else if (dataset === state.dataset?.id) $("#state").textContent = "Cancelled";
}

/** This tab's fits from before a reload, and any others that occupy the workers. */
export async function findFits() {
  for (const [id, dataset] of Object.entries(state.ownFits)) {
    if (!(id in state.fits))
      reporting("#activity", () => followOwn({ id, state: "unreachable", progress: 0 }, dataset))();
  }
  for (const wanted of ["queued", "running"]) {
    const { items } = await json({ path: "fits", query: { state: wanted, limit: MOST_FOUND } });
    for (const fit of items)
      if (!(fit.id in state.fits) && !state.submitting) reporting("#activity", () => follow(fit))();
  }
}

function line(id) {
  const cancel = reporting("#activity", async () => {
    if (
      id in state.ownFits ||
      (await confirmed("This fit was not started in this tab. Cancel it?", "Cancel the fit"))
    ) {
      await send({ method: "POST", path: `fits/${id}/cancel` }).catch((error) => {
        if (error.status !== 409) throw error; // It has just ended.
      });
    }
  });
  const progress = element("progress", { max: 1, ariaLabel: "Progress of the fit" });
  return element("li", { id: `fit-${id}` }, element("span", { role: "status" }), progress, button("Cancel", cancel));
}

/** In place, so that Cancel keeps the focus and a click on it is not lost. */
function draw({ fits, ownFits }) {
  for (const item of [...$("#jobs").children]) if (!(item.id.slice("fit-".length) in fits)) item.remove();
  for (const [id, fit] of Object.entries(fits)) {
    const [label, progress] = ($(`#fit-${id}`) ?? $("#jobs").appendChild(line(id))).children;
    const text = `${STATES[fit.state]}${fit.model ? `: ${fit.model}` : ""}${id in ownFits ? "" : " (started elsewhere)"}`;
    if (label.textContent !== text) label.textContent = text;
    progress.value = fit.progress;
  }
}

export function setUpJobs() {
  $("#dismiss").onclick = () => clearError("#activity");
  watch(["fits"], draw);
  watch(["dataset"], () => ($("#state").textContent = ""));
}
