// `ddms run --dump-at-exit`: a snapshot to the run's folder, as the program exits.
"use strict";

const fs = require("fs");
const path = require("path");
const v8 = require("v8");
const debts = require("./debts.cjs");
const processFacts = require("./process_facts.cjs");
const takesTurn = require("./short_lives.cjs");
const { bytesLeft } = require("./start.cjs");

const { existsSync } = fs; // which a test may replace, and count the calls of

// As the preload does for its own.
for (const each of ["./debts.cjs", "./process_facts.cjs", "./short_lives.cjs"]) {
  delete require.cache[require.resolve(each)];
}

const SHORT_LIVED_SECONDS = 1;
const LARGE_BYTES = 32 * 2 ** 20; // as in `debts.py`
const REQUEST_POLL_MS = 200; // the asker waits meanwhile, and each look is one system call
const LONGEST_NAME = 100;
const COST_OF_SMALL = 18; // as in `runtimes/javascript/heaps.py`
const COST_OF_LARGE = 2;
const NEW_AND_PRIVATE = { flag: "wx", mode: 0o600 };

/** `getAgent` is called only if the program has had worker threads. */
module.exports = function dumpAtExit(getAgent) {
  const { env } = process;
  const isRoot = String(process.ppid) === env.DDMS_AGENT_SUPERVISOR;
  const isOutermost = !env.DDMS_AGENT_PARENT;
  const program = path.basename(process.argv[1] || "node");
  let name = program;
  if (env.DDMS_AGENT_IS_NAMED) name = env.DDMS_AGENT_NAME + (isRoot ? "" : `:${program}`);
  const encoded = Buffer.from(name).subarray(0, LONGEST_NAME).toString("hex");
  const stem = `exit.node.${process.pid}.${encoded}`;
  const { DDMS_AGENT_RUN: folder, DDMS_AGENT_DROP_BOX: dropBox } = env;
  env.DDMS_AGENT_PARENT = name;

  const pathFor = (suffix) => {
    const hasDroppedRoot = dropBox && process.geteuid() !== 0;
    return path.join(hasDroppedRoot ? dropBox : folder, `${stem}.${suffix}`);
  };
  const debt = pathFor(isOutermost ? "owed" : "inner");
  leaveNote(debt, "");
  debts.noteSuddenEnds(path.dirname(debt));

  const firstBytes = usedBytes();
  const matters = () =>
    isOutermost ||
    process.uptime() >= SHORT_LIVED_SECONDS ||
    usedBytes() >= LARGE_BYTES ||
    takesTurn(path.dirname(debt), usedBytes() - firstBytes);

  let hasHadWorkers = false;
  process.once("worker", () => (hasHadWorkers = true));
  process.on("exit", () => {
    if (matters()) {
      write(pathFor("heapsnapshot"), hasHadWorkers && getAgent);
      remove(pathFor("heapsnapshot.spare"));
    }
    debts.release(path.dirname(debt), process.pid);
  });

  // It is asked for a spare dump before it is stopped, or if it outlives the run.
  const request = path.join(path.dirname(debt), `${process.pid}.asked`);
  const answer = () => {
    if (!existsSync(request)) return;
    write(pathFor("heapsnapshot.spare"), hasHadWorkers && getAgent);
    remove(request);
  };
  if (!isRoot) setInterval(answer, REQUEST_POLL_MS).unref();
};

function usedBytes() {
  const { used_heap_size: inHeap, external_memory: outside } = v8.getHeapStatistics();
  return inHeap + outside;
}

/** Write the dump, or else a note of the reason, which `ddms run` gives when it ends. */
function write(file, getAgent) {
  const draft = `${file}.part`;
  try {
    refuseWithoutRoom();
    fs.writeFileSync(draft, "", NEW_AND_PRIVATE);
    const facts = processFacts.factsNow();
    v8.writeHeapSnapshot(draft);
    if (getAgent) getAgent().appendWorkerHeaps(draft);
    processFacts.append(draft, facts);
    fs.renameSync(draft, file);
  } catch (error) {
    leaveNote(`${file}.failed`, `Node, pid ${process.pid}: ${error.code ?? error.message}`);
    remove(draft); // lest a parent wait for it
  }
}

function remove(file) {
  try {
    fs.unlinkSync(file);
  } catch {
    // There is none.
  }
}

function leaveNote(file, text) {
  try {
    fs.writeFileSync(file, text, NEW_AND_PRIVATE);
  } catch {
    // The program must go on as it would have.
  }
}

function refuseWithoutRoom() {
  const cost = (space) => (space.space_name.includes("large") ? COST_OF_LARGE : COST_OF_SMALL);
  const costs = v8.getHeapSpaceStatistics().map((space) => cost(space) * space.space_used_size);
  const needed = costs.reduce((sum, each) => sum + each);
  if (needed > Math.min(...Object.values(bytesLeft()))) {
    throw new Error(`a snapshot may take ${Math.ceil(needed / 2 ** 20)} MiB, which it cannot have`);
  }
}
