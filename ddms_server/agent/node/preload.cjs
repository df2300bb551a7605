// `ddms run` has each Node load this before the program, through NODE_OPTIONS.
"use strict";

const USUAL_PORT = 9229;
const SHORT_LIVED_SECONDS = 1;
const LONGEST_NAME = 100;

const { env } = process;

// An inspector that SIGUSR1 opens later then takes a free port, so that several Nodes can have one.
// The option --inspect-port=0 would do it too, but `cluster` counts its workers' ports up from it.
const options = [...process.execArgv, env.NODE_OPTIONS].join(" ");
if (process.debugPort === USUAL_PORT && !/(^|\s)--(inspect|debug-port)/.test(options)) {
  if (require("worker_threads").isMainThread) process.debugPort = 0;
}

if (env.DDMS_AGENT_DUMP_AT_EXIT && require("worker_threads").isMainThread) {
  const path = require("path");
  const isRoot = String(process.ppid) === env.DDMS_AGENT_SUPERVISOR;
  const isOutermost = !env.DDMS_AGENT_PARENT;
  const program = path.basename(process.argv[1] || "node");
  let name = program;
  if (env.DDMS_AGENT_IS_NAMED) name = env.DDMS_AGENT_NAME + (isRoot ? "" : `:${program}`);
  const encoded = Buffer.from(name).subarray(0, LONGEST_NAME).toString("hex");
  const file = path.join(env.DDMS_AGENT_RUN, `exit.node.${process.pid}.${encoded}.heapsnapshot`);
  env.DDMS_AGENT_PARENT = name;

  process.on("exit", () => {
    if (!isOutermost && process.uptime() < SHORT_LIVED_SECONDS) return;
    try {
      require("fs").renameSync(require("v8").writeHeapSnapshot(`${file}.part`), file);
    } catch (error) {
      console.error(`ddms: no dump was taken at exit: ${error.message}`);
    }
  });
}
