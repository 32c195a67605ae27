// Downloads the open version's predictions for a file, or scores it on one.

import { curl, json, send } from "./api.js";
import { $, clearError, element, reporting, showCurl, showNotices, turns } from "./dom.js";
import { addOptions, asQuestion, readOptions, resetOptions } from "./reading.js";
import { state, watch } from "./state.js";
import { count, refOf, verdict } from "./words.js";

const FLAGS = {
  extrapolated: "outside the training range",
  far_from_data: "far from any training row",
  unseen_category: "with a label that training lacked",
  filled_input: "answered despite a gap",
  missing_input: "unanswered for a gap",
  empty_window: "unanswered, with no training row in reach",
  unit_exposure: "answered for an exposure of 1",
  not_data: "not data",
};
const turn = turns();

/** Whether the uploaded table has the open version's features, and so stands in for a file. */
const tableServes = ({ open, dataset }) =>
  Boolean(dataset) && open.features.every((name) => dataset.columns.some((column) => column.name === name));

/** The part of a call that carries the rows, and the section that has their options. */
function source() {
  const [chosen] = $("#rows").files;
  if (chosen) return { section: "#predict", name: chosen.name, file: chosen, query: readOptions("#predict") };
  if (!tableServes(state)) throw new Error(`Choose a file with the columns ${state.open.features.join(", ")}.`);
  const rows = state.file ? { file: state.file, query: readOptions("#data") } : { json: { data: state.dataset.id } };
  return { section: "#data", name: state.fileName, ...rows };
}

/** The flags are among the last cells of a line, and are never quoted. */
function flagCounts(csv) {
  const [header, ...lines] = csv
    .replace(/"[^"]*"/g, "")
    .trimEnd()
    .split(/\r?\n/);
  const position = header.split(",").lastIndexOf("flags");
  const flagged = lines.map((line) => line.split(",")[position]).filter(Boolean);
  const counts = new Map();
  for (const flag of flagged.flatMap((cell) => cell.split(" "))) counts.set(flag, (counts.get(flag) ?? 0) + 1);
  const causes = [...counts].map(
    ([flag, rows]) => `${rows.toLocaleString("en")} ${FLAGS[flag] ?? flag.replaceAll("_", " ")}`,
  );
  return `${count(lines.length, "row")}, ${flagged.length ? `${flagged.length.toLocaleString("en")} flagged (${causes.join("; ")})` : "none flagged"}`;
}

async function download({ section, name, ...rows }, signal) {
  const { open } = state;
  const [interval, level] = [$("#interval").value, Number($("#level").value)];
  const quantiles =
    $("#quantiles")
      .value.match(/[\d.]+/g)
      ?.join(",") ?? "";
  const positive = open.classes?.length === 2 && open.classes[1];
  const saved = [
    open.model,
    `v${open.version}`,
    positive ? `probability-of-${positive}` : "predictions",
    interval && `${level}pct-${interval}-interval`,
  ];
  const call = {
    ...rows,
    method: "POST",
    path: `models/${refOf(open)}/predict`,
    query: {
      ...rows.query,
      keep: "*",
      quantiles,
      ...(interval && { interval, level: Number((level / 100).toPrecision(12)) }),
    },
    accept: "text/csv",
    save: `${saved
      .filter(Boolean)
      .join("-")
      .replace(/[^\p{L}\p{N}._-]+/gu, "_")}.csv`,
    signal,
  };
  showCurl("#predict", curl(call));
  const response = await send(call);
  const answers = await response.blob();
  const href = URL.createObjectURL(answers);
  element("a", { href, download: call.save }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  const meaning = open.classes
    ? ` The column prediction is the probability ${positive ? `that ${open.target} is ${positive}` : "of the likeliest label"}.`
    : "";
  const bounds = interval ? ` The columns lower and upper are a ${level}% ${interval} interval.` : "";
  const text = `${refOf(open)} answered ${name}: ${flagCounts(await answers.text())}.${meaning}${bounds}`;
  return [text, JSON.parse(response.headers.get("Kernelwright-Notices") ?? "[]")];
}

async function score({ section, name, ...rows }, signal) {
  const { open, dataset } = state;
  const call = { ...rows, method: "POST", path: `models/${refOf(open)}/score`, signal };
  showCurl("#predict", curl(call));
  const errors = await json(call);
  const remarks = [
    open.targets && `This is the error of ${open.target}, the first target.`,
    section === "#data" &&
      dataset.id === open.dataset &&
      "The model was fitted on these rows, so this flatters it. Choose a test file.",
    errors.rows.dropped && `Left out for a missing value: ${count(errors.rows.dropped, "row")}.`,
    errors.unanswered && `Unanswered, and scored as the mean: ${count(errors.unanswered, "row")}.`,
  ];
  const text = verdict(`On the ${count(errors.rows.used, "row")} of ${name}`, errors, open.target);
  return [text, [...remarks.filter(Boolean).map((detail) => ({ detail })), ...(errors.notices ?? [])]];
}

/** Drops what was said, or is about to be, of other rows or another version. */
function forget() {
  clearError("#predict");
  showCurl("#predict");
  showNotices($("#predict-notices"), []);
  $("#answered").textContent = "";
  return turn();
}

async function answer({ submitter }) {
  const [signal, rows] = [forget(), source()];
  $("#answered").textContent = "Working…";
  try {
    const [text, notices] = await (submitter?.id === "score" ? score : download)(rows, signal);
    signal.throwIfAborted();
    $("#answered").textContent = text;
    showNotices($("#predict-notices"), notices);
    $("#answered").scrollIntoView({ block: "nearest" });
  } catch (error) {
    if (!signal.aborted) $("#answered").textContent = "";
    asQuestion(rows.section, error, () => $("#predict-form").requestSubmit(submitter));
  }
}

function drawFields() {
  const { open, fileName } = state;
  $("#predict").hidden = !open;
  if (!open) return;
  $("#predict-title").textContent = `Predict with ${refOf(open)}`;
  $("#rows-label").textContent = tableServes(state) ? `Rows (by default, ${fileName})` : "Rows";
  $("#quantiles").parentNode.hidden = $("#interval [value=prediction]").disabled = Boolean(open.classes);
  $("#level").parentNode.hidden = $("#level").disabled = !$("#interval").value;
}

export function setUpPredict() {
  addOptions("#predict");
  $("#predict-form").onsubmit = reporting("#predict", answer);
  $("#interval").onchange = drawFields;
  $("#rows").onchange = () => {
    forget();
    resetOptions("#predict", $("#rows").files.length);
  };
  watch(["open"], () => {
    forget();
    $("#predict-form").reset();
    resetOptions("#predict", false);
  });
  watch(["open", "dataset"], drawFields);
  watch(["opening"], ({ opening }) => ($("#download").disabled = $("#score").disabled = opening));
}
