// Opens the version that the address names, lists its siblings, moves aliases and deletes.

import { curl, everyItem, send } from "./api.js";
import { $, button, clearError, confirmed, element, reporting, setOptions, showCurl, turns } from "./dom.js";
import { state, update, watch } from "./state.js";
import { briefly, count, estimatorOf, heldOutOf, refOf, schemeOf } from "./words.js";

const turn = turns();

/** The address ends in `#name`, `#name@3` or `#name@production`. */
export async function load() {
  const signal = turn();
  const ref = location.hash.slice(1).replace("%40", "@");
  const [name, which] = ref.split("@");
  update({ opening: true });
  let [versions, found] = [[], null];
  try {
    update({ models: await everyItem("models", signal) });
    if (state.models.some(({ model }) => model === name)) versions = await everyItem(`models/${name}/versions`, signal);
    found = versions.find(({ version, aliases }) => !which || String(version) === which || aliases.includes(which));
    if (ref && !found) throw new Error(`There is no model ${ref}. It may have been deleted.`);
  } finally {
    if (!signal.aborted)
      update({ versions, open: found && found.fit === state.open?.fit ? state.open : (found ?? null), opening: false });
  }
}

const reload = reporting("#page", load);

export function show(ref) {
  if (ref !== location.hash.slice(1)) history.pushState(null, "", `#${ref}`);
  return reload();
}

/** Makes a call once the user has agreed to it, and then shows `next`. */
async function change({ question, action, call, done, next }) {
  $("#changed").textContent = "";
  if (!(await confirmed(question, action))) return;
  showCurl("#models", curl(call));
  await send(call);
  await show(next);
  $("#changed").textContent = done;
}

function moveAlias() {
  const { model, version } = state.open;
  const alias = $("#alias").value;
  const from = state.versions.find(({ aliases }) => aliases.includes(alias))?.version;
  if (from === version) return void ($("#changed").textContent = `${alias} already points at version ${version}.`);
  return change({
    question: from
      ? `Move ${model}@${alias} from version ${from} to version ${version}?`
      : `Point ${model}@${alias} at version ${version}?`,
    action: "Move",
    call: { method: "PUT", path: `models/${model}/aliases/${alias}`, json: { version } },
    done: `${alias} now points at version ${version}.`,
    next: refOf(state.open),
  });
}

const removeAlias = (model, alias) =>
  change({
    question: `Remove ${model}@${alias}? Requests that name it will fail.`,
    action: "Remove",
    call: { method: "DELETE", path: `models/${model}/aliases/${alias}` },
    done: `${alias} was removed.`,
    next: state.open ? refOf(state.open) : model,
  });

const deleteVersion = (version) =>
  change({
    question: `Delete ${refOf(version)} for good?`,
    action: "Delete",
    call: { method: "DELETE", path: `models/${refOf(version)}` },
    done: `${refOf(version)} was deleted.`,
    next:
      state.versions.length === 1
        ? ""
        : state.open && state.open.fit !== version.fit
          ? refOf(state.open)
          : version.model,
  });

const deleteModel = ({ model }) =>
  change({
    question: `Delete ${model} for good, with its ${count(state.versions.length, "version")} and any aliases?`,
    action: "Delete",
    call: { method: "DELETE", path: `models/${model}`, query: { all_versions: true } },
    done: `${model} was deleted.`,
    next: "",
  });

/** Why two versions' errors do not measure the same thing, if they do not. */
function difference(one, other) {
  if (one.target !== other.target) return "another target";
  if (!one.dataset || !other.dataset) return "the table may differ";
  if (one.dataset !== other.dataset) return "another upload";
  if (one.rows.used !== other.rows.used || String(one.wild_rows) !== String(other.wild_rows)) return "other rows";
  if (schemeOf(one.cv) !== schemeOf(other.cv) || one.request?.cv?.column !== other.request?.cv?.column)
    return "another scheme";
  return one.cv.estimate === other.cv.estimate ? null : "estimated differently";
}

function entry(version) {
  const { model, aliases, target, estimator, rows, cv, test, description } = version;
  const { open } = state;
  const current = version.fit === open?.fit;
  const unlike = !current && cv && open?.cv && difference(version, open);
  const chip = (alias) =>
    element(
      "span",
      { className: "alias" },
      alias,
      button(
        "×",
        reporting("#models", () => removeAlias(model, alias)),
        { ariaLabel: `Remove ${alias}` },
      ),
    );
  const details = [
    `Predicts ${target}`,
    estimatorOf(estimator),
    count(rows.used, "row"),
    cv && schemeOf(cv),
    test && `test: ${briefly(test)}`,
    description,
  ];
  return element(
    "li",
    { ariaCurrent: current },
    element("a", { href: `#${refOf(version)}` }, `Version ${version.version}`),
    element("strong", {}, cv ? briefly(heldOutOf(version).rows) : "Not measured"),
    ...aliases.map(chip),
    button(
      "Delete",
      reporting("#models", () => deleteVersion(version)),
      { ariaLabel: `Delete version ${version.version}` },
    ),
    element("small", {}, details.filter(Boolean).join(" · ")),
    unlike
      ? element("small", { className: "unlike" }, `Not comparable with version ${open.version}: ${unlike}.`)
      : null,
  );
}

function draw({ models, versions, open }) {
  $("#models").hidden = !models.length;
  setOptions(
    $("#model"),
    ["", ...models.map(({ model }) => model)],
    versions[0]?.model,
    (name) => name || "Choose one",
  );
  $("#delete-model").hidden = !versions.length;
  $("#alias-form").hidden = !open;
  $("#move").textContent = `Move alias to version ${open?.version}`;
  $("#versions").replaceChildren(...versions.map(entry));
}

export function setUpModels() {
  window.onhashchange = reload;
  $("#model").onchange = () => show($("#model").value);
  $("#alias-form").onsubmit = reporting("#models", moveAlias);
  $("#delete-model").onclick = reporting("#models", () => deleteModel(state.versions[0]));
  watch(["models", "versions", "open"], draw);
  watch(["opening"], ({ opening }) => ($("#move").disabled = $("#delete-model").disabled = opening));
  watch(["open"], () => {
    clearError("#models");
    showCurl("#models");
    $("#changed").textContent = "";
  });
}
