// Builds elements from text, never from markup, so that whatever a file holds stays text.

export const $ = (selector) => document.querySelector(selector);

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** `current` is the position of a row to highlight. */
export function table(headings, rows, current = -1) {
  const heads = headings.map((heading) => element("th", { scope: "col" }, ...[heading].flat()));
  const body = rows.map((cells, position) =>
    element("tr", { ariaCurrent: position === current }, ...cells.map((cell) => element("td", {}, cell ?? "–"))),
  );
  return element("table", {}, element("thead", {}, element("tr", {}, ...heads)), element("tbody", {}, ...body));
}

export function setOptions(select, values, chosen, label = String) {
  select.replaceChildren(...values.map((value) => new Option(label(value), value, false, value === chosen)));
}

export function showNotices(list, notices) {
  list.replaceChildren(...notices.map((notice) => element("li", {}, notice.detail)));
}

export function showCurl(section, command) {
  const details = $(`${section} .curl`);
  details.hidden = false;
  details.querySelector("pre").textContent = command;
}

/** Wraps a handler, so that its failure is shown in the section's alert. */
export function reporting(section, action) {
  return async (event) => {
    if (event?.type === "submit") event.preventDefault();
    const alert = $(`${section} [role=alert]`);
    alert.textContent = "";
    try {
      await action(event);
    } catch (error) {
      $(section).hidden = false;
      alert.textContent = error.message;
    }
  };
}

/** Each call of the result starts a turn, and gives a test of whether a later one has overtaken it. */
export function turns() {
  let latest = 0;
  return () => {
    const own = ++latest;
    return () => own !== latest;
  };
}

export function figure(value) {
  if (value == null) return null;
  const rounded = Number(value.toPrecision(4));
  return rounded && (Math.abs(rounded) < 1e-3 || Math.abs(rounded) >= 1e7) ? rounded.toExponential() : String(rounded);
}
