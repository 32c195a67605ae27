// Numbers, settings and errors, as a reader would say them.

const KINDS = {
  average: "Average",
  nadaraya_watson: "Nadaraya-Watson",
  local_polynomial: "Local polynomial",
  kernel_ridge: "Kernel ridge",
  kernel_logistic: "Kernel logistic",
};
const SCHEMES = {
  loo: "leave one out",
  kfold: "shuffled folds",
  blocked: "blocks",
  group: "folds of groups",
  forward: "forward folds",
  holdout: "a holdout table",
};
/** A smaller gain on guessing is within the noise of its estimate. */
const NO_GAIN = 0.02;

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const refOf = ({ model, version }) => `${model}@${version}`;
export const dateOf = (text) => text.replace(/T00:00(:00)?Z?$/, "");

export function figure(value, digits = 3) {
  if (value == null) return null;
  const size = Math.abs(value);
  if (size && (size < 1e-4 || size >= 1e12)) return Number(value.toPrecision(digits)).toExponential();
  return value.toLocaleString("en", { maximumSignificantDigits: digits });
}

/** Never rounded up to 100%. */
export const percent = (share) =>
  share > 0.999 && share < 1 ? "over 99.9%" : `${(100 * share).toFixed(share > 0.99 && share < 1 ? 1 : 0)}%`;

export function schemeOf({ scheme, folds }) {
  return scheme === "loo" || scheme === "holdout" ? SCHEMES[scheme] : `${folds} ${SCHEMES[scheme]}`;
}

export function estimatorOf({ kind, members, terms, kernel, degree, span, log_shift }) {
  if (members) return members.length > 1 ? `Average of ${members.length}` : estimatorOf(members[0]);
  const kernels = terms ? [...new Set(terms.map((term) => term.kernel))].join(" + ") : kernel;
  return [
    KINDS[kind],
    kernels,
    degree && `degree ${degree}`,
    span && `span ${figure(span)}`,
    log_shift != null && "on logarithms",
  ]
    .filter(Boolean)
    .join(", ");
}

/** Versions of earlier releases have only `cv`. */
export function heldOutOf({ held_out, cv }) {
  return held_out ?? (cv ? { rows: { ...cv, rmse: cv.mse == null ? null : Math.sqrt(cv.mse) } } : {});
}

export function briefly({ rmse, r2, accuracy, log_loss }) {
  if (accuracy != null) return `${percent(accuracy)} right, log-loss ${figure(log_loss)}`;
  return `Off by ${figure(rmse) ?? "too much to measure"}${r2 == null ? "" : `, explains ${percent(Math.max(r2, 0))}`}`;
}

function classVerdict({ accuracy, log_loss, baseline_log_loss: baseline }) {
  const against = baseline == null ? "" : `, against ${figure(baseline)} for guessing by the labels' shares`;
  const useless = log_loss > (1 - NO_GAIN) * baseline ? " The model is no better than that guess." : "";
  return `the likeliest label is right ${percent(accuracy)} of the time. The log-loss is ${figure(log_loss)}${against}.${useless}`;
}

/** `where` opens the sentence: "On new rows". */
export function verdict(where, errors, target) {
  const { rmse, r2, accuracy } = errors;
  if (accuracy != null) return `${where}, ${classVerdict(errors)}`;
  if (rmse == null) return `${where}, the error is too large to measure.`;
  const typical = `${where}, ${target} is typically off by ${figure(rmse)}`;
  if (r2 == null) return `${typical}.`;
  const against = r2 < 1 ? `, against ${figure(rmse / Math.sqrt(1 - r2))} for guessing their mean` : "";
  const share = r2 < NO_GAIN ? "is no better than that guess" : `explains ${percent(r2)} of the variance`;
  return `${typical}${against}. The model ${share}.`;
}
