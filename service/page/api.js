// Calls to the service, and each call as curl. A call is {path, method, query, json, file, accept, save}.

import { $ } from "./dom.js";

let key = sessionStorage.getItem("key");
let asking = null;

function address({ path, query = {} }) {
  const url = new URL(`v1/${path}`, document.baseURI);
  for (const [name, values] of Object.entries(query)) {
    for (const value of [values].flat()) if (value !== "") url.searchParams.append(name, value);
  }
  return url.href;
}

/** Calls that are refused together share one question. */
function askForKey() {
  const dialog = $("#key-dialog");
  asking ??= new Promise((resolve, reject) => {
    $("#key-hint").textContent = key ? "That key was refused." : "It is kept until you close this tab.";
    $("#key").value = dialog.returnValue = "";
    dialog.onclose = () => {
      asking = null;
      if (!dialog.returnValue) return reject(new Error("This service needs a key."));
      sessionStorage.setItem("key", (key = $("#key").value.trim()));
      resolve();
    };
    dialog.showModal();
  });
  return asking;
}

export async function send(call) {
  for (;;) {
    const used = key;
    const headers = {
      Accept: call.accept ?? "*/*",
      "Content-Type": call.json ? "application/json" : "application/octet-stream",
      ...(key && { Authorization: `Bearer ${key}` }),
    };
    const body = call.json ? JSON.stringify(call.json) : call.file;
    const response = await fetch(address(call), { method: call.method, headers, body }).catch(() => {
      throw new Error(`The service could not be reached${call.file ? ", or the file has changed: choose it again" : ""}.`);
    });
    if (response.ok) return response;
    if (response.status !== 401) {
      const problem = await response.json().catch(() => ({}));
      throw new Error(problem.detail ?? `The service answered ${response.status}.`);
    }
    if (used === key) await askForKey();
  }
}

export const json = async (call) => (await send(call)).json();

export async function everyItem(path) {
  const items = [];
  for (let cursor = ""; cursor !== null; ) {
    const page = await json({ path, query: { cursor, limit: 1000 } });
    items.push(...page.items);
    cursor = page.next_cursor;
  }
  return items;
}

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export function curl(call) {
  return [
    `curl ${call.method === "PUT" ? "-X PUT " : ""}${quoted(address(call))}`,
    key && '-H "Authorization: Bearer $KEY"',
    call.accept && `-H 'Accept: ${call.accept}'`,
    call.json && "-H 'Content-Type: application/json'",
    call.json && `-d ${quoted(JSON.stringify(call.json, null, 1).replace(/\n */g, " "))}`,
    call.file && `--data-binary ${quoted(`@${call.file.name}`)}`,
    call.save && `-o ${quoted(call.save)}`,
  ]
    .filter(Boolean)
    .join(" \\\n  ");
}
