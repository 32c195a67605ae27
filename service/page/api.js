// Calls to the service, and each call as curl.
// A call is {path, method, query, json, file, accept, save, signal, once, retries}.

import { askForKey, keyButton } from "./key.js";
import { state } from "./state.js";

const RETRY_MILLISECONDS = [250, 750, 2000];

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** As a call's `once`, it makes the call safe to repeat. */
export const retryKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

function address({ path, query = {} }) {
  const url = new URL(`v1/${path}`, document.baseURI);
  for (const [name, values] of Object.entries(query)) {
    for (const value of [values].flat()) if (value !== "") url.searchParams.append(name, value);
  }
  return url.href;
}

const failure = (message, status, ...remedies) => Object.assign(new Error(message), { status, remedies });

async function reach(call, key) {
  const headers = {
    Accept: call.accept ?? "*/*",
    "Content-Type": call.json ? "application/json" : "application/octet-stream",
    ...(key && { Authorization: `Bearer ${key}` }),
    ...(call.once && { "Idempotency-Key": call.once }),
  };
  const request = {
    method: call.method,
    headers,
    body: call.json ? JSON.stringify(call.json) : call.file,
    signal: call.signal,
  };
  const { retries = !call.method || call.once ? RETRY_MILLISECONDS : [] } = call;
  for (const delay of [...retries, 0]) {
    try {
      return await fetch(address(call), request);
    } catch {
      await pause(delay);
      call.signal?.throwIfAborted();
    }
  }
  throw failure(`The service could not be reached${call.file ? ", or the file has changed: choose it again" : ""}.`);
}

/** An error has the reply's `status`, if there was a reply. */
export async function send(call) {
  for (;;) {
    const { key } = state;
    const response = await reach(call, key);
    if (response.ok) return response;
    const { status } = response;
    const { detail = `The service answered ${status}.` } = await response.json().catch(() => ({}));
    call.signal?.throwIfAborted();
    if (status === 403 && key) throw failure(detail.split(". Use one of")[0].replace(/\.?$/, "."), status, keyButton());
    if (status !== 401) throw failure(detail, status);
    const hint = key ? "That key was refused." : undefined;
    if (key === state.key && !(await askForKey(hint))) throw failure("This service needs a key.", status, keyButton());
  }
}

export const json = async (call) => (await send(call)).json();

export async function everyItem(path, signal) {
  const items = [];
  for (let cursor = ""; cursor !== null;) {
    const page = await json({ path, query: { cursor, limit: 1000 }, signal });
    items.push(...page.items);
    cursor = page.next_cursor;
  }
  return items;
}

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export function curl(call) {
  const method = ["PUT", "DELETE"].includes(call.method) ? `-X ${call.method} ` : "";
  return [
    `curl ${call.save ? "--fail" : "--fail-with-body"} ${method}${quoted(address(call))}`,
    state.key && '-H "Authorization: Bearer ${KEY:?set it to your key}"',
    call.accept && `-H 'Accept: ${call.accept}'`,
    call.json && "-H 'Content-Type: application/json'",
    call.json && `-d ${quoted(JSON.stringify(call.json, null, 1).replace(/\n */g, " "))}`,
    call.file && `--data-binary ${quoted(`@${call.file.name}`)}`,
    call.save && `-o ${quoted(call.save)}`,
  ]
    .filter(Boolean)
    .join(" \\\n  ");
}
