// Talking to the console's server.

import { html } from "./dom.js";

export const NO_ANSWER = 0;
export const LOCKED = 401;
const PATIENCE_MS = { GET: 6000, POST: 45_000 }; // a change may wait half a minute for the store

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Without what is empty. The name of a site may be. */
export function query(parameters = {}) {
  const isGiven = ([name, value]) => value || (value === "" && ["site", "of"].includes(name));
  const given = Object.entries(parameters).filter(isGiven);
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

// The token is kept in local storage, not in a cookie, which every port of this host would get.
async function call(method, path, { body, token = localStorage.getItem("token"), patience } = {}) {
  const response = await fetch(`api/${path}`, {
    method,
    headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
    body: body && JSON.stringify(body),
    signal: patience && AbortSignal.timeout(patience),
  }).catch(noAnswer);
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw new Refusal(response.status, inWords(response.status, detail));
}

function noAnswer() {
  throw new Refusal(NO_ANSWER, "the console does not answer. Is it still running?");
}

/** It gives up on a server that hangs, so that the page never passes off old data as current. */
async function json(method, path, options) {
  const response = await call(method, path, { ...options, patience: PATIENCE_MS[method] });
  return response.json().catch(noAnswer);
}

function inWords(status, detail) {
  if (status === LOCKED && detail?.includes("the console's token"))
    return "the console has a new token. Open the address that it printed.";
  if (Array.isArray(detail)) return `${detail[0].loc.at(-1)}: ${detail[0].msg}`;
  return detail ?? `the console failed (status ${status}). The terminal that runs it says why.`;
}

export async function get(path, parameters) {
  return json("GET", path + query(parameters));
}

/** Change something, in the analyst's name. */
export async function post(path, body = {}, parameters = {}) {
  const author = sessionStorage.getItem("author") || undefined;
  return json("POST", path + query(parameters), { body: { ...body, author } });
}

export async function download(path, parameters, name) {
  const href = URL.createObjectURL(await (await call("GET", path + query(parameters))).blob());
  html("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Take the token out of the address that the command printed or opened. */
export async function signIn() {
  const given = location.hash.match(/^#token=([\w.~%-]+)$/);
  if (!given) return;
  history.replaceState(null, "", "#/");
  const session = await json("GET", "session", { token: decodeURIComponent(given[1]) });
  localStorage.setItem("token", session.token);
}
