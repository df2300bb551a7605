// `ddms run --dump-at-exit`: a snapshot to the run's folder, as the program exits.
"use strict";

const fs = require("fs");
const path = require("path");

const SHORT_LIVED_SECONDS = 1;
const LONGEST_NAME = 100;

/** `getAgent` is called only if the program has had worker threads. */
module.exports = function dumpAtExit(getAgent) {
  const { env } = process;
  const isRoot = String(process.ppid) === env.DDMS_AGENT_SUPERVISOR;
  const isOutermost = !env.DDMS_AGENT_PARENT;
  const program = path.basename(process.argv[1] || "node");
  let name = program;
  if (env.DDMS_AGENT_IS_NAMED) name = env.DDMS_AGENT_NAME + (isRoot ? "" : `:${program}`);
  const encoded = Buffer.from(name).subarray(0, LONGEST_NAME).toString("hex");
  const file = path.join(env.DDMS_AGENT_RUN, `exit.node.${process.pid}.${encoded}.heapsnapshot`);
  env.DDMS_AGENT_PARENT = name;

  let hasHadWorkers = false;
  process.once("worker", () => (hasHadWorkers = true));
  process.on("exit", () => {
    if (!isOutermost && process.uptime() < SHORT_LIVED_SECONDS) return;
    try {
      const draft = require("v8").writeHeapSnapshot(`${file}.part`);
      if (hasHadWorkers) getAgent().appendWorkerHeaps(draft);
      fs.renameSync(draft, file);
    } catch (error) {
      console.error(`ddms: no dump was taken at exit: ${error.message}`);
    }
  });
};
