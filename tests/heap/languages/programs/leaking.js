// A program that leaks in many ways at once. It writes a snapshot to each path that it is given.
const { AsyncLocalStorage } = require("async_hooks");
const { setMaxListeners } = require("events");
const fs = require("fs");
const inspector = require("inspector");
const v8 = require("v8");
const vm = require("vm");

const BATCH = 100;
const payload = () => new Array(40).fill(0.5);
const page = new EventTarget();
const shutdown = new AbortController();
setMaxListeners(0, page, shutdown.signal, process);
const never = new Promise(() => {});
const gate = { opened: new Promise(() => {}) };
const visitors = [];
const notes = new WeakMap();
const storage = new AsyncLocalStorage();
const sandboxes = [];
let transcript = "";
const report = { text: "" };
const minutes = { text: "" };

function createLogger() {
  createLogger.instances.push({ format: payload() });
}
createLogger.instances = [];

const remember = (() => {
  const memo = new Map();
  return (key) => memo.set(key, payload());
})();

class Poller {
  start() {
    this.samples = payload();
    const poll = () => this.samples;
    this.timer = setInterval(poll, 3600_000).unref();
  }
}
const pollers = { current: new Poller() };

async function waitAtGate() {
  const order = payload();
  await gate.opened;
  return order;
}

function listen() {
  const [a, b, c, d] = [1, 2, 3, 4].map(() => ({ data: payload() }));
  page.addEventListener("resize", function onResize() {}.bind(a));
  shutdown.signal.addEventListener("abort", function onAbort() {}.bind(b));
  process.on("exit", function onExit() {}.bind(c));
  never.then(function onSettled() {}.bind(d));
}

// As a transpiler's hook would, this gives each copy of a module another source.
require.extensions[".js"] = (loaded, path) =>
  loaded._compile(`${fs.readFileSync(path)} // ${module.children.length}`, path);

function reload() {
  const path = require.resolve("./phrases.js");
  delete require.cache[path];
  require(path);
}

function step(number, state) {
  state.ordersById.set(number, payload());
  state.ordersByName.set(`order ${number}`, payload());
  inspector.console.log({ number, logged: payload() });
  createLogger();
  remember(number);
  listen();
  reload();
  waitAtGate();
  pollers.current.start();
  visitors.push({ number });
  notes.set(visitors.at(-1), payload());
  storage.getStore().spans.push(payload());
  transcript += `line ${number} of the transcript\n`;
  report.text += `line ${number} of the report\n`;
  minutes.text += `line ${number} of the minutes\n`;
  globalThis[`jsonp${number}`] = payload();
}

async function main() {
  const state = await import("./state.mjs");
  let number = 0;
  for (const path of process.argv.slice(2)) {
    for (let n = 0; n < BATCH; n++) step(number++, state);
    sandboxes.push(vm.createContext({}), vm.createContext({}));
    sandboxes.slice(-2).forEach((each) => vm.runInContext("var f = () => 1", each));
    /\0/.test(report.text); // which flattens it
    // In the last snapshot alone, this one is a string of one piece.
    if (path === process.argv.at(-1)) minutes.text = Buffer.from(minutes.text).toString();
    else /\0/.test(minutes.text);
    await new Promise(setImmediate);
    v8.writeHeapSnapshot(path);
  }
}

storage.run({ spans: [] }, main);
