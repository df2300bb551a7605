// Each mechanism of a leak, and after it something that only looks like it.
const { EventEmitter, setMaxListeners } = require("events");
const Module = require("module");

const MANY = 300;

class Parcel {
  data = new Array(250).fill(null);
}

function callback() {
  const parcel = new Parcel();
  return () => parcel;
}

globalThis.pending = new Promise(() => {});
globalThis.raced = new Promise(() => {});
globalThis.settled = Promise.resolve(Array.from({ length: MANY }, callback));
globalThis.eachWithOneCallback = [];
globalThis.emitter = new EventEmitter().setMaxListeners(0);
globalThis.eachWithOneListener = [];
globalThis.emitterWithData = Object.assign(new EventEmitter(), { rows: [] });
globalThis.signal = new AbortController().signal;
setMaxListeners(0, signal, process);

/** Return a module whose children were each loaded from the file that `fileOf` names. */
function parentOf(fileOf) {
  const parent = new Module("parent");
  for (let i = 0; i < MANY; i++) {
    Object.assign(new Module(fileOf(i), parent), { filename: fileOf(i), exports: new Parcel() });
  }
  return parent;
}

globalThis.reloading = parentOf(() => "/app/config.js");
globalThis.loadingOnce = parentOf((i) => `/app/page${i}.js`);

async function main() {
  for (let i = 0; i < MANY; i++) {
    pending.then(callback());
    await Promise.race([raced, Promise.resolve(new Parcel())]);
    const single = new Promise(() => {});
    single.then(callback());
    eachWithOneCallback.push(single);
    emitter.on("change", callback());
    eachWithOneListener.push(new EventEmitter().on("change", callback()));
    emitterWithData.on("change", main).rows.push(new Parcel());
    process.on("SIGHUP", callback());
    signal.addEventListener("abort", callback());
    setInterval(callback(), 3_600_000);
  }
  globalThis.timeouts = Array.from({ length: MANY }, () => setTimeout(callback(), 1));
  globalThis.cleared = Array.from({ length: MANY }, () => setInterval(callback(), 1000));
  cleared.forEach(clearInterval);
  // By then the timeouts have run, and so only their array has them.
  setTimeout(() => {
    require("v8").writeHeapSnapshot(process.argv.at(-1));
    process.exit();
  }, 1);
}

main();
