// What the user has chosen for a fit: its first values, what survives a new reading, and the request that it makes.

const ROLES = ["target", "group", "time", "exposure", "column"];

const emptyColumns = ({ columns, rows }) => columns.filter(({ missing }) => missing === rows).map(({ name }) => name);

/** A name holds only ASCII, so a checksum stands for the letters that are lost. */
function modelName(fileName) {
  const stem = fileName
    .replace(/\.[^.]*$/, "")
    .normalize("NFKD")
    .replace(/\p{M}/gu, "");
  const plain = stem
    .replace(/[^\w.-]+/g, "-")
    .replace(/^[_.-]+|-+$/g, "")
    .slice(0, 90);
  if (plain && !/[^\0-\x7f]/.test(stem)) return plain;
  const checksum = [...fileName].reduce((sum, letter) => (sum * 65_599 + letter.codePointAt(0)) % 36 ** 5, 0);
  return `${plain || "table"}-${checksum.toString(36)}`;
}

export function firstChoices(dataset, fileName) {
  const unticked = emptyColumns(dataset);
  const filled = dataset.columns.filter(({ name }) => !unticked.includes(name));
  const target = (filled.findLast(({ type }) => type === "number") ?? filled.at(-1))?.name ?? "";
  const automatic = Object.fromEntries(
    [...ROLES, "kind", "window", "bandwidth", "span", "scheme", "family", "missing"].map((name) => [name, ""]),
  );
  return { ...automatic, target, model: modelName(fileName), kernel: "gaussian", unticked, categories: [] };
}

/** The choices for a new reading of their file, and the chosen columns that it lacks. */
export function carriedOver(choices, dataset) {
  const present = (name) => dataset.columns.some((column) => column.name === name);
  const named = [...ROLES.map((role) => choices[role]), ...choices.unticked, ...choices.categories];
  const kept = {
    ...choices,
    ...Object.fromEntries(ROLES.map((role) => [role, present(choices[role]) ? choices[role] : ""])),
    unticked: [...new Set([...choices.unticked, ...emptyColumns(dataset)])],
    categories: choices.categories.filter(present),
  };
  return [kept, [...new Set(named)].filter((name) => name && !present(name))];
}

/** A group and a time are always features, and an exposure never is. */
export const isFeature = (name, { target, group, time, exposure, unticked }) =>
  name !== target && name !== exposure && (name === group || name === time || !unticked.includes(name));

export const isLocal = (kind) => ["nadaraya_watson", "local_polynomial"].includes(kind);

/** The setting that sizes the kernel. */
export const widthOf = (choices) => (isLocal(choices.kind) && choices.window) || "bandwidth";

export function fitRequest(choices, dataset) {
  const { model, target, kind, kernel, scheme, group, time, exposure, family, missing, categories } = choices;
  const width = widthOf(choices);
  const size = choices[width];
  const features = dataset.columns.map(({ name }) => name).filter((name) => isFeature(name, choices));
  if (!features.length) throw new Error("Choose at least one feature.");
  const column = ["group", "forward"].includes(scheme) ? choices.column : "";
  const optional = {
    features: (column || features.length < dataset.columns.length - 1) && features,
    estimator: kind && { kind, kernel, [width]: size ? Number(size) : "auto" },
    // With nothing to tune, the error is measured only if it is asked for.
    cv: scheme ? { scheme, ...(column && { column }) } : kind && size && {},
    categories: categories.length && categories,
    group,
    time,
    exposure,
    family,
    missing,
  };
  return {
    model,
    data: dataset.id,
    target,
    ...Object.fromEntries(Object.entries(optional).filter(([, value]) => value)),
  };
}
