// Talking to the daemon.
//
// A browser has six connections to it for all of its tabs, so no request may keep one. The page
// asks again each second in place of listening to events, and collects slow answers in turns.

import { addressOf, replaceAddress } from "./address.js";
import { parse } from "./json.js";
import { forgetKeys, heldKeys, keepKeys, storedKeys } from "./keys.js";
import { refresh, request } from "./requests.js";
import { redraw } from "./screen.js";

const PULSE = 1000;
const LONGEST_SILENCE = 6000;
const LIVE = 800; // for a value that is wanted anew at each pulse
const [EAGER_TURNS, TURN_PAUSE] = [4, 400]; // in collecting a slow answer
const AWAY = "the daemon does not answer; it may have stopped";

export const daemon = {
  /** "live", "lost" or "locked". */
  link: "lost",
  /** What /v1/ui/daemon last said. */
  about: null,
  heardAt: 0,

  /** Whether this browser's token can only read lists and figures. */
  get isReadOnly() {
    return Boolean(this.about?.is_read_only);
  },

  /** By the daemon's clock, which stands still here while the daemon is away. */
  get now() {
    return this.about.now;
  },
};

/** Keeps `daemon` up to date. It resolves when the link has first been tried.
 *
 * `onOldToken` is called when the address bears a token or a ticket that the daemon does not know.
 */
export function follow({ onOldToken }) {
  let isAsking = false;
  let offered = null; // by the address, until the daemon has said whether it is good
  async function pulse() {
    if (isAsking || (document.hidden && daemon.about)) return;
    isAsking = true;
    offered = (await takeTokenFromAddress()) ?? offered;
    const isAccepted = await checkLink(offered);
    if (offered !== null && daemon.link !== "lost") {
      offered = null;
      if (!isAccepted) onOldToken();
    }
    isAsking = false;
  }
  setInterval(pulse, PULSE);
  document.addEventListener("visibilitychange", pulse);
  addEventListener("hashchange", () => location.hash.startsWith("#/") || pulse());
  return pulse();
}

/** Tries a token that the user has given. One that the daemon does not know changes nothing. */
export function unlock(token) {
  return checkLink(token);
}

export function lock() {
  forgetKeys();
  return checkLink();
}

/** A request for a view, whose value is kept up to date. */
export function watch(route, query = {}, lasts = LIVE) {
  return request(`${route} ${JSON.stringify(query)}`, () => call("GET", route, query), lasts);
}

/** The answer, however long it takes. Throws an error with the daemon's message. */
export async function call(method, route, query = {}) {
  return parse(await exchange(method, route, query));
}

/** Has a job done. With `stops`, an aborted `signal` ends the work, and else only the waiting. */
export async function runJob(question, query, { signal, stops }) {
  const body = JSON.stringify(question);
  const lines = await exchange("POST", "jobs", query, { body, signal, stops });
  const answer = parse(lines.trimEnd().split("\n").at(-1));
  if (answer.error) throw failure(answer);
  return answer;
}

/** Sends a file, and returns the dump. If `signal` cancels it, returns what was kept, or null. */
export async function upload(file, onProgress, signal) {
  const receipt = crypto.getRandomValues(new Uint32Array(4)).join("_");
  try {
    return await sendFile(file, receipt, onProgress, signal);
  } catch (error) {
    if (!signal.aborted) throw error;
    return (await call("POST", "ui/upload/abandon", { receipt })).dump;
  }
}

/** It does not use `fetch`, which cannot tell how far it has got. */
function sendFile(file, receipt, onProgress, signal) {
  return new Promise((resolve, reject) => {
    const sending = new XMLHttpRequest();
    sending.open("POST", urlOf("ui/upload", { file: file.name, receipt }));
    sending.setRequestHeader("Authorization", authorization());
    sending.responseType = "json";
    sending.upload.onprogress = ({ loaded }) => onProgress(loaded);
    sending.onerror = () => reject(new Error(`it cannot be read, or ${AWAY}`));
    sending.onabort = () => reject(signal.reason);
    sending.onload = () => {
      if (sending.status === 200) resolve(sending.response);
      else reject(failure(sending.response ?? { error: `HTTP ${sending.status}` }));
    };
    signal.onabort = () => sending.abort();
    sending.send(file);
  });
}

/** An address that the browser can save from. A link cannot carry the token. */
export async function downloadAddress(id) {
  const { path, error } = await call("POST", `dumps/${id}/fetch`);
  if (!path) throw new Error(error);
  const { ticket } = await call("POST", "tickets", { path: `/v1/dumps/${id}/file` });
  return urlOf(`dumps/${id}/file`, { ticket });
}

/** Returns the address's token, "" for a spent ticket, or null. It leaves the browser's history. */
async function takeTokenFromAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  if (location.hash.startsWith("#/") || !(given.has("token") || given.has("ticket"))) return null;
  replaceAddress(addressOf([given.get("page") ?? ""]));
  if (given.has("token")) return given.get("token");
  const redeemed = send("GET", "token", { ticket: given.get("ticket") });
  return redeemed.then(({ text }) => parse(text).token).catch(() => "");
}

/** Brings `daemon` up to date. Returns whether it has accepted the `offered` token. */
async function checkLink(offered = null) {
  const before = daemon.about;
  const storedBefore = JSON.stringify(storedKeys());
  let isAccepted = false;
  try {
    const withOffered = await askWith(offered);
    isAccepted = Boolean(withOffered);
    const answer = withOffered ?? (await askWithOwnKeys());
    if (answer) {
      const { keys, ...about } = answer;
      // Otherwise a late answer would undo what the user has done meanwhile, such as locking.
      if (isAccepted || JSON.stringify(storedKeys()) === storedBefore)
        keepKeys(keys, { isReadOnly: about.is_read_only, areChosen: isAccepted });
      Object.assign(daemon, { about, link: "live", heardAt: Date.now() });
      const hasChanged = about.dump_changes !== before?.dump_changes || about.pid !== before?.pid;
      refresh({ allLive: hasChanged });
    } else daemon.link = "locked";
  } catch {
    daemon.link = "lost";
  }
  redraw();
  return isAccepted;
}

/** Returns what the daemon says to the best key that it knows, or null if it knows none. */
async function askWithOwnKeys() {
  const { full, readOnly } = storedKeys();
  // With no key, this still tells a daemon that is locked from one that is away.
  if (!full && !readOnly) return askWith("none");
  return (await askWith(full)) ?? (await askWithSpareKey()) ?? (await askWith(readOnly));
}

/** A daemon that has restarted takes only the spare key, and must first show that it is ours. */
async function askWithSpareKey() {
  const keys = heldKeys();
  if (!keys || keys.isReadOnly) return null;
  const { countersign } = parse((await send("GET", "ui/countersign")).text);
  return countersign === keys.countersign ? askWith(keys.spare) : null;
}

/** Returns what the daemon says of itself, or null if there is no `key` or it is refused. */
async function askWith(key) {
  if (!key) return null;
  const headers = { Authorization: `Bearer ${key.replace(/[^ -~]/g, "")}` };
  try {
    return parse((await send("GET", "ui/daemon", {}, headers)).text);
  } catch (error) {
    if (error.code === "unauthorized") return null;
    throw error;
  }
}

async function exchange(method, route, query, { body, signal, stops } = {}) {
  let { status, text } = await send(method, route, query, { Prefer: "respond-async" }, body);
  for (let turn = 0; status === 202; turn++) {
    if (turn >= EAGER_TURNS) await new Promise((resolve) => setTimeout(resolve, TURN_PAUSE));
    const pending = `pending/${parse(text).pending}`;
    if (signal?.aborted && stops) await send("DELETE", pending);
    signal?.throwIfAborted();
    ({ status, text } = await send("GET", pending));
  }
  return text;
}

async function send(method, route, query = {}, headers = {}, body = undefined) {
  let response, text;
  const silence = new AbortController();
  const timer = setTimeout(() => silence.abort(), LONGEST_SILENCE);
  try {
    headers = { Authorization: authorization(), ...headers };
    const options = { method, headers, body, signal: silence.signal, cache: "no-store" };
    response = await fetch(urlOf(route, query), options);
    clearTimeout(timer);
    text = await response.text();
  } catch {
    throw failure({ error: AWAY, code: "daemon_unavailable" });
  }
  if (response.ok) return { status: response.status, text };
  const isOurs = response.headers.get("Content-Type") === "application/json";
  throw failure(isOurs ? parse(text) : { error: AWAY, code: "daemon_unavailable" });
}

/** A request that failed `isOfTheLink` is made again when the daemon is back. */
function failure({ error, code }) {
  const isOfTheLink = ["daemon_unavailable", "unauthorized"].includes(code);
  return Object.assign(new Error(error), { code, isOfTheLink });
}

function authorization() {
  return `Bearer ${heldKeys()?.stored}`;
}

/** An array gives its name once for each item. */
function urlOf(route, query) {
  const pairs = Object.entries(query).flatMap(([name, all]) =>
    [all].flat().map((one) => [name, one]),
  );
  return `v1/${route}?${new URLSearchParams(pairs.filter(([, value]) => value != null))}`;
}
