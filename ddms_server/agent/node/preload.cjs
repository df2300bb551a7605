// `ddms run` has each Node load this before the program, through NODE_OPTIONS.
"use strict";

// With these, a second thread would write a log of its own, or into the program's.
const WATCHES_EVERY_THREAD = /^--(prof$|log[-_]|trace[-_]gc|build-snapshot)/;

function startAgent() {
  const relaySource = require("fs").readFileSync(`${__dirname}/relay.cjs`, "utf8");
  return require("./start.cjs").start(relaySource);
}

if (require("worker_threads").isMainThread) {
  require("./children.cjs")();
  if (process.env.DDMS_AGENT_DUMP_AT_EXIT) require("./exit_dump.cjs")(startAgent);
  try {
    if (!process.execArgv.some((option) => WATCHES_EVERY_THREAD.test(option))) startAgent();
  } catch {
    // The program must run all the same. A request for it meets the same obstacle, and names it.
  }
}
for (const each of [module, ...module.children]) delete require.cache[each.id];
