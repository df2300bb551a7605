// The agent's thread. It passes the DevTools protocol between ddms and the program's main thread,
// as one line of JSON for each message.
//
// It listens at a Unix socket whose file is deleted at once, and kept open. The only way to that is
// through /proc/PID/fd, which is closed to other users. Nothing is left when the program is killed.
"use strict";

const fs = require("fs");
const { Session } = require("inspector");
const net = require("net");
const { parentPort, workerData } = require("worker_threads");

const FOLDER_PREFIX = "ddms-agent-1-"; // the number is the version of all this
const PLACES = ["/tmp", "/dev/shm", "/var/tmp"];
const O_PATH = 0o10000000;
const MICROTASKS_EVERY_MS = 10;
// ddms sends these before it measures the process for a snapshot, and when it has all of that.
const TIMES_TO_COLLECT = ["HeapProfiler.collectGarbage", "HeapProfiler.disable"];

const AGENT = 'process[Symbol.for("ddms.agent")]'; // in the main thread

/**
 * A session with the main thread, and through that with each worker thread.
 *
 * One that a visit no longer needs is kept for the next. V8 ends all tracking of allocations
 * whenever a session closes, that of `--track-heap-objects` or of the user's own debugger too.
 */
class Link {
  static #all = [];

  session = new Session();
  workers = new Map(); // the event that told of each, by its session's id
  onEvent = null; // and a function while it is in use

  static take(onEvent) {
    const link = Link.#all.find((each) => !each.onEvent) ?? new Link();
    link.onEvent = onEvent;
    return link;
  }

  static closeAll() {
    for (const link of Link.#all.splice(0)) link.session.disconnect();
  }

  constructor() {
    const { sessions, SESSIONS } = workerData;
    const before = Atomics.compareExchange(sessions, 0, SESSIONS.none, SESSIONS.some);
    if (before === SESSIONS.forbidden) throw new Error("the program is exiting");
    this.session.connectToMainThread();
    this.session.on("inspectorNotification", (event) => {
      this.#followWorkers(event);
      this.onEvent?.(event);
    });
    this.session.post("Runtime.evaluate", { expression: `${AGENT}.onSession()` });
    Link.#all.push(this);
  }

  #followWorkers(event) {
    const { sessionId, workerInfo } = event.params ?? {};
    if (event.method === "NodeWorker.detachedFromWorker") this.workers.delete(sessionId);
    if (event.method === "NodeWorker.attachedToWorker") {
      if (!workerInfo.title.endsWith(workerData.name)) this.workers.set(sessionId, event);
    }
  }

  call(method, params) {
    return new Promise((resolve, reject) => {
      this.session.post(method, params, (error, result) =>
        error ? reject(error) : resolve(result),
      );
    });
  }
}

const visits = new Set();

function serve(socket) {
  const send = (message) =>
    socket.writable && socket.write(Buffer.from(JSON.stringify(message) + "\n"));
  visits.add(socket.on("error", () => {}));
  const link = Link.take(send);
  let unfinished = "";
  link.workers.forEach(send);
  socket.setEncoding("utf8").on("data", (text) => {
    const lines = (unfinished + text).split("\n");
    unfinished = lines.pop();
    for (const { id, method, params } of lines.map((line) => JSON.parse(line))) {
      if (TIMES_TO_COLLECT.includes(method)) collectOwnGarbage();
      // With no promise: a reply comes by an interrupt, after which no microtask may run.
      link.session.post(method, params, (error, result) => {
        send(error ? { id, error: error.message } : { id, result });
      });
    }
  });
  socket.on("close", () => {
    visits.delete(socket);
    link.onEvent = null;
  });
}

let ownSession;

/** Free this thread's garbage, such as a snapshot's Buffers, lest it count as the program's. */
function collectOwnGarbage() {
  if (!ownSession) (ownSession = new Session()).connect();
  ownSession.post("HeapProfiler.collectGarbage");
}

function listen() {
  const place = PLACES.find(isWritable);
  const folder = fs.mkdtempSync(`${place}/${FOLDER_PREFIX}`);
  try {
    net.createServer(serve).listen({ path: `${folder}/socket`, exclusive: true });
    fs.openSync(`${folder}/socket`, O_PATH);
  } finally {
    fs.rmSync(folder, { recursive: true });
  }
}

function isWritable(folder) {
  try {
    fs.accessSync(folder, fs.constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

/** Add the workers' heaps to a snapshot's file, as `protocol/worker_heaps.py` describes. */
async function appendWorkerHeaps(file) {
  const link = Link.take(() => {});
  await link.call("NodeWorker.enable", { waitForDebuggerOnStart: false });
  const workers = [...link.workers.values()].map((event) => event.params);
  if (!workers.length) return;

  const quoted = (text) => JSON.stringify(text).slice(1, -1).replaceAll("]", "\\u005d");
  const fd = fs.openSync(file, fs.constants.O_WRONLY | fs.constants.O_APPEND);
  const write = (text) => fs.writeFileSync(fd, text);
  fs.ftruncateSync(fd, fs.fstatSync(fd).size - "}".length);
  write(',\n"ddms_workers":{"version":1');
  for (const { sessionId, workerInfo } of workers) {
    write(`,\n"${workerInfo.title.match(/\d+/)}":{"snapshot":"`);
    const isWhole = await takeSnapshot(link, sessionId, (chunk) => write(quoted(chunk)));
    write(`","state":"${isWhole ? "whole" : "ended"}"}`);
  }
  write("}}");
  fs.closeSync(fd);
}

/** Pass on a worker's snapshot, and resolve to whether the worker lived until its end. */
function takeSnapshot(link, sessionId, onChunk) {
  const id = 2 ** 31 - 1;
  return new Promise((resolve, reject) => {
    link.onEvent = ({ method, params }) => {
      if (params.sessionId !== sessionId) return;
      if (method === "NodeWorker.detachedFromWorker") return resolve(false);
      const message = JSON.parse(params.message);
      try {
        if (message.params?.chunk) onChunk(message.params.chunk);
        if (message.id === id) message.error ? reject(message.error) : resolve(true);
      } catch (error) {
        reject(error);
      }
    };
    if (!link.workers.has(sessionId)) resolve(false);
    const message = JSON.stringify({ id, method: "HeapProfiler.takeHeapSnapshot" });
    link.call("NodeWorker.sendMessageToWorker", { sessionId, message }).catch(reject);
  });
}

function leave() {
  for (const socket of visits) socket.destroy();
  Link.closeAll();
}

parentPort.on("message", async (task) => {
  const runningMicrotasks = setInterval(() => {}, MICROTASKS_EVERY_MS);
  let outcome = 1;
  try {
    await (task.leave ? leave() : appendWorkerHeaps(task.appendTo));
  } catch {
    outcome = -1;
  }
  clearInterval(runningMicrotasks);
  Atomics.store(workerData.outcome, 0, outcome);
  Atomics.notify(workerData.outcome, 0);
});

process.on("uncaughtException", () => {}); // a failure costs one visit, and not the agent

if (process.platform === "linux") listen();
