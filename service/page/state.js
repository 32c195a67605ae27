// All that the page knows. A part changes it with `update`, and draws itself in `watch`.

const KEPT = ["key", "fileName", "dataset", "choices", "ownFits"];
const STORE = `kernelwright ${location.pathname}`;
const watchers = [];

export const state = {
  key: null,
  /** The table's file, which a reload loses, unlike its name and its dataset. */
  file: null,
  fileName: null,
  uploading: false,
  dataset: null,
  /** The fit's form, by the names of its fields. */
  choices: null,
  /** Unfinished fits by id, and the dataset of each that this tab started. */
  fits: {},
  ownFits: {},
  submitting: false,
  models: [],
  /** The version that the address names, and all those of its model. */
  open: null,
  versions: [],
  opening: false,
  view: "Fit",
  ...JSON.parse(sessionStorage.getItem(STORE)),
};

export function update(changes) {
  const changed = Object.keys(changes).filter((name) => state[name] !== changes[name]);
  Object.assign(state, changes);
  if (changed.some((name) => KEPT.includes(name))) {
    try {
      sessionStorage.setItem(STORE, JSON.stringify(Object.fromEntries(KEPT.map((name) => [name, state[name]]))));
    } catch {
      sessionStorage.removeItem(STORE); // Too large to keep. An older state must not come back in its place.
    }
  }
  for (const { names, draw } of watchers) if (names.some((name) => changed.includes(name))) draw(state);
}

/** Calls `draw` now, and whenever one of the named parts is replaced. */
export function watch(names, draw) {
  watchers.push({ names, draw });
  draw(state);
}

export const omit = ({ ...entries }, name) => (delete entries[name], entries);
