// Builds elements from text, never from markup, so that whatever a file holds stays text.

export const $ = (selector) => document.querySelector(selector);

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child != null && child !== false));
  return node;
}

export const button = (text, onclick, properties) =>
  element("button", { type: "button", onclick, ...properties }, text);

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

/** With no command, hides it. */
export function showCurl(section, command) {
  const details = $(`${section} .curl`);
  details.hidden = !command;
  details.querySelector("pre").textContent = command ?? "";
}

export const clearError = (section) => $(`${section} [role=alert]`).replaceChildren();

/** An error's `remedies` are buttons that may settle it. */
export function showError(section, { message, remedies = [] }) {
  const alert = $(`${section} [role=alert]`);
  alert.replaceChildren(message, element("span", { className: "row" }, ...remedies));
  alert.scrollIntoView({ block: "nearest" });
}

/** Wraps a handler, so that its failure is shown in the alert of the section, or of the one that the error names. */
export function reporting(section, action) {
  return async (event) => {
    if (event?.type === "submit") event.preventDefault();
    clearError(section);
    try {
      await action(event);
    } catch (error) {
      if (error.name !== "AbortError") showError(error.section ?? section, error);
    }
  };
}

/** Each call of the result gives a new signal, and aborts the calls that have the last one. */
export function turns() {
  let latest = null;
  return () => {
    latest?.abort();
    return (latest = new AbortController()).signal;
  };
}

/** Whether the user agrees to `action`. */
export function confirmed(question, action) {
  const dialog = $("#confirm");
  $("#question").textContent = question;
  $("#agree").textContent = action;
  $("#agree").onclick = (event) => event.detail < 2; // The second half of a double click is no answer.
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}
