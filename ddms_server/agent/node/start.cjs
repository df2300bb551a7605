// Starts the agent, from the program's main thread. The agent is a worker thread, so that it can
// reach a main thread that is busy. It needs no signal and no port.
//
// ddms also sends this text to a running Node, so it may require only Node's own modules.
"use strict";

const AGENT = Symbol.for("ddms.agent");
const THREAD_NAME = "ddms-agent";
const SESSIONS = { none: 0, some: 1, forbidden: 2 };
const LEAVE_TIMEOUT_MS = 1000;
const EXIT_DUMP_TIMEOUT_MS = 30 * 60 * 1000;

// Small, since all that the agent holds for long is in Buffers.
const RESOURCE_LIMITS = { maxYoungGenerationSizeMb: 2, codeRangeSizeMb: 16 };

// What a new thread may need. V8 aborts the whole process if it cannot have it.
const THREADS_MEMORY = 24 << 20;
const THREADS_DATA = 64 << 20;
const THREADS_ADDRESSES = 1 << 30;

/** Start the agent unless it runs already, and return its handle. Throws if it cannot run. */
function start(relaySource) {
  if (!process[AGENT]) {
    const { memory, data, addresses } = bytesLeft();
    if (memory < THREADS_MEMORY) throw new Error("it has no memory left for one more thread");
    if (data < THREADS_DATA || addresses < THREADS_ADDRESSES) {
      throw new Error("its ulimit leaves no room for one more thread");
    }
    Object.defineProperty(process, AGENT, { value: new Agent(relaySource) });
  }
  return process[AGENT];
}

class Agent {
  // Shared with the relay: whether it has or may make sessions, and how its last task ended.
  #sessions = new Int32Array(new SharedArrayBuffer(4));
  #outcome = new Int32Array(new SharedArrayBuffer(4));
  #thread;

  constructor(relaySource) {
    const { Worker } = require("worker_threads");
    require("inspector"); // which throws in a Node that was built without it
    const shared = { sessions: this.#sessions, outcome: this.#outcome };
    const workerData = { ...shared, SESSIONS, name: THREAD_NAME };
    // With its own streams, options and variables, it touches none of the program's.
    const apart = { stdout: true, stderr: true, execArgv: [], env: {} };
    const options = { ...apart, eval: true, name: THREAD_NAME, resourceLimits: RESOURCE_LIMITS };
    this.#thread = unannounced(() => new Worker(relaySource, { ...options, workerData }));
    this.#thread.on("error", () => {}).unref();
    this.#leaveOnEveryWayOut();
  }

  /** Move our `exit` listener behind the program's, which may want a last snapshot of their own. */
  onSession() {
    process.off("exit", this.#leave).on("exit", this.#leave);
  }

  /** Add the heaps of the program's worker threads to a snapshot's file, as it exits. */
  appendWorkerHeaps(file) {
    if (!this.#ask({ appendTo: file }, EXIT_DUMP_TIMEOUT_MS)) {
      throw new Error("the heaps of its worker threads could not be written");
    }
  }

  /** Close the relay's sessions. Node would say that it waits for a debugger as it exits. */
  #leave = () => {
    const before = Atomics.exchange(this.#sessions, 0, SESSIONS.forbidden);
    if (before === SESSIONS.some) this.#ask({ leave: true }, LEAVE_TIMEOUT_MS);
  };

  #leaveOnEveryWayOut() {
    process.on("exit", this.#leave);
    wrap("reallyExit", (exit) => this.#without(exit));
    wrap("_fatalException", (handle) => {
      let isHandled = false;
      try {
        return (isHandled = handle());
      } finally {
        if (!isHandled) this.#leave(); // also if the program's own handler throws
      }
    });
    wrap("execve", (exec) => this.#without(exec));
    wrap("_kill", (kill, [pid, signal]) => {
      const isAtItself = signal && [0, -1, process.pid, -process.pid].includes(+pid);
      return isAtItself ? this.#without(kill) : kill();
    });
  }

  /** Return what an action does that may end the process, with no session open meanwhile. */
  #without(action) {
    this.#leave();
    try {
      return action();
    } finally {
      if (!process._exiting) Atomics.store(this.#sessions, 0, SESSIONS.none);
    }
  }

  /** Wait while the relay does a task, and return whether it succeeded. */
  #ask(task, timeout) {
    if (this.#thread.threadId < 0) return false;
    Atomics.store(this.#outcome, 0, 0);
    this.#thread.postMessage(task);
    Atomics.wait(this.#outcome, 0, 0, timeout);
    return Atomics.load(this.#outcome, 0) > 0;
  }
}

/** Replace a method of `process`. The wrapper gets a call of the original, and its arguments. */
function wrap(name, wrapper) {
  const original = process[name];
  if (!original) return;
  process[name] = (...given) => wrapper(() => original.apply(process, given), given);
}

/** Return the new worker, without the `worker` event that Node would send to the program. */
function unannounced(makeWorker) {
  const { nextTick } = process;
  process.nextTick = (callback, ...rest) => {
    if (!/emit\(.worker./.test(callback)) nextTick(callback, ...rest);
  };
  try {
    return makeWorker();
  } finally {
    process.nextTick = nextTick;
  }
}

/** Return what the process can still have of memory, and under `ulimit -d` and `ulimit -v`. */
function bytesLeft() {
  const limit = process.constrainedMemory?.() || Infinity;
  const memory = process.availableMemory?.() ?? limit - process.memoryUsage.rss();
  if (process.platform !== "linux")
    return { memory: Infinity, data: Infinity, addresses: Infinity };
  const read = (name) => require("fs").readFileSync(`/proc/self/${name}`, "latin1");
  const [limits, status] = [read("limits"), read("status")];
  const leftUnder = (limitName, usedName) => {
    const most = parseInt(limits.split(limitName)[1]) || Infinity;
    return most - 1024 * parseInt(status.split(usedName)[1]);
  };
  const data = leftUnder("Max data size", "VmData:");
  return { memory, data, addresses: leftUnder("Max address space", "VmSize:") };
}

module.exports = { start, bytesLeft };
