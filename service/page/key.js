// Asks for the API key.

import { $, button } from "./dom.js";
import { update } from "./state.js";

let asking = null;

/** Whether one was given. Calls that are refused together share one question. */
export function askForKey(hint = "It is kept until you close this tab.") {
  const dialog = $("#key-dialog");
  asking ??= new Promise((resolve) => {
    $("#key-hint").textContent = hint;
    $("#key").value = dialog.returnValue = "";
    dialog.onclose = () => {
      asking = null;
      if (dialog.returnValue) update({ key: $("#key").value.trim() });
      resolve(Boolean(dialog.returnValue));
    };
    dialog.showModal();
  });
  return asking;
}

export const keyButton = () => button("Enter a key", () => askForKey());
