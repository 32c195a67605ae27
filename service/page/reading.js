// A section's options for reading its file. Each file has its own: what settled one could misread the next.

import { $, button } from "./dom.js";
import { ambiguity } from "./refusals.js";

const formOf = (section) => $(`${section} .reading form`);

export const readOptions = (section) => Object.fromEntries(new FormData(formOf(section)));

export function addOptions(section) {
  $(`${section} .curl`).before($("#reading").content.cloneNode(true));
  formOf(section).onsubmit = (event) => event.preventDefault();
  return formOf(section);
}

export function resetOptions(section, offered) {
  formOf(section).reset();
  Object.assign($(`${section} .reading`), { hidden: !offered, open: false });
}

/** Throws a reader's refusal again, as a choice if it is one. An answer sets its option and calls `again`. */
export function asQuestion(section, error, again) {
  const { question, answers } = ambiguity(error.message) ?? {};
  if (!question) {
    if (Object.keys(readOptions(section)).some((name) => new RegExp(`${name}[=\`]`).test(error.message)))
      $(`${section} .reading`).open = true;
    throw error;
  }
  const answer = ([label, option, value]) =>
    button(label, () => {
      formOf(section).elements[option].value = value;
      again();
    });
  throw Object.assign(new Error(question), { remedies: answers.map(answer) });
}
