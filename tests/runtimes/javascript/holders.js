// A program with holders of each kind. It evaluates each line of stdin, and prints the JSON.
const { EventEmitter, setMaxListeners } = require("events");
const { Worker, isMainThread, parentPort } = require("worker_threads");

const orders = new Map();
const twins = new Map();
const visitors = new Set();
const log = [];
const bus = new EventEmitter().setMaxListeners(0);
const { signal } = new AbortController();
const byName = {};
setMaxListeners(0, signal);

let serial = 0;
function put(map, value) {
  map.set(serial++, value); // aliased
}

function serve(times) {
  for (let n = 0; n < times; n++) {
    put(orders, { order: n }); // order
    put(twins, { order: n }); // twin
    orders.set(0, orders.get(0)); // overwrite
    const visitor = { visitor: n };
    visitors.add(visitor); // arrive
    if (n % 2) visitors.delete(visitor); // leave
    log.push({ entry: n }); // log
    bus.on("sale", () => n); // listen
    signal.addEventListener("abort", () => n); // subscribe
    setInterval(function poll() {}, 1e8).unref(); // repeat
    clearTimeout(setTimeout(function poll() {}, 1e8)); // cleared
  }
}

function hoard(times) {
  for (let n = 0; n < times; n++) byName[`key ${serial++}`] = new Array(50_000).fill(0.5);
}

function hoardOthers(times) {
  for (let n = 0; n < times; n++) log[log.length] = new Array(60_000).fill(0.5);
}

/** Return the names that a watch may have left on the holders, on timers and on `process`. */
function traces() {
  const timer = setTimeout(() => {}).unref();
  const watched = [orders, twins, visitors, log, signal, Object.getPrototypeOf(timer), process];
  const names = watched.flatMap((each) => Reflect.ownKeys(each)).map(String);
  return names.filter((name) => /^(set|add|push|addEventListener|_repeat)$|ddms.watch/.test(name));
}

function startWorker() {
  globalThis.worker = new Worker(__filename).on("message", (text) => console.log(text));
}

serve(100);
if (isMainThread) {
  const lines = require("readline").createInterface(process.stdin);
  lines.on("line", (line) => {
    if (line.startsWith("in worker: ")) worker.postMessage(line.replace("in worker: ", ""));
    else console.log(JSON.stringify(eval(line) ?? null));
  });
  console.log("running");
} else {
  parentPort.on("message", (line) => parentPort.postMessage(JSON.stringify(eval(line) ?? null)));
}
