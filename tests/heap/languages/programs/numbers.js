// Collections that gain no objects, or not only objects. It writes a snapshot to each path.
const v8 = require("v8");

const BATCH = 1000;
const seenIds = new Set();
const timings = [];
const flags = new Map();
const hits = {};
const mixedIds = new Set();
const answered = {};

let id = 0;
function step() {
  seenIds.add(id);
  timings.push(id);
  flags.set(id, true);
  hits[id] = 1;
  mixedIds.add(id % 2 ? id : `id ${id}`);
  answered[id++] = null;
}

for (const path of process.argv.slice(2)) {
  for (let n = 0; n < BATCH; n++) step();
  v8.writeHeapSnapshot(path);
}
