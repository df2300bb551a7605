// Closes the inspector that ddms has opened, which has a running Node evaluate this text.
"use strict";

const GUARD_MS = 1000;

module.exports = function closeInspector() {
  // A busy Node opens it once more when its event loop next turns, and says so by this message.
  // A cluster's primary would then signal its workers again.
  const { _debugProcess: signalProcess } = process;
  const closeAgain = (message) => message?.cmd === "NODE_DEBUG_ENABLED" && process._debugEnd();
  const endGuard = () => {
    process.off("internalMessage", closeAgain);
    process._debugProcess = signalProcess;
  };
  process.prependListener("internalMessage", closeAgain);
  process._debugProcess = () => {};
  const afterTwoTurns = (action) => setImmediate(() => setImmediate(action).unref()).unref();
  afterTwoTurns(() => setTimeout(endGuard, GUARD_MS).unref());

  try {
    forgetPlannedSignals(require("cluster"));
  } finally {
    process._debugEnd(); // last, since a request that is on its way may open it again at once
  }
};

/** A cluster's primary has planned to signal each worker that is not online yet. */
function forgetPlannedSignals(cluster) {
  for (const worker of Object.values(cluster.workers ?? {})) {
    const planned = worker.listeners("online").filter((each) => /_debugProcess/.test(each));
    for (const listener of planned) worker.off("online", listener);
  }
}
