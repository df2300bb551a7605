// Starts the agent, from the program's main thread. The agent is a worker thread, so that it can
// reach a main thread that is busy. It needs no signal and no port.
//
// ddms also sends this text to a running Node, so it may require only Node's own modules.
"use strict";

const AGENT = Symbol.for("ddms.agent");
const THREAD_NAME = "ddms-agent";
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
  // Shared with the relay: whether it has sessions, and how its last task ended.
  #isConnected = new Int32Array(new SharedArrayBuffer(4));
  #outcome = new Int32Array(new SharedArrayBuffer(4));
  #thread;

  constructor(relaySource) {
    const { Worker } = require("worker_threads");
    require("inspector"); // which throws in a Node that was built without it
    const workerData = {
      isConnected: this.#isConnected,
      outcome: this.#outcome,
      name: THREAD_NAME,
    };
    // With its own streams, options and variables, it touches none of the program's.
    const apart = { stdout: true, stderr: true, execArgv: [], env: {} };
    const options = { ...apart, eval: true, name: THREAD_NAME, resourceLimits: RESOURCE_LIMITS };
    this.#thread = unannounced(() => new Worker(relaySource, { ...options, workerData }));
    this.#thread.on("error", () => {}).unref();
    beforeAbruptExit(() => this.#leave());
  }

  /** Add the heaps of the program's worker threads to a snapshot's file. */
  appendWorkerHeaps(file) {
    if (!this.#ask({ appendTo: file }, EXIT_DUMP_TIMEOUT_MS)) {
      throw new Error("the heaps of its worker threads could not be written");
    }
  }

  /** Node says that it waits for a debugger if it exits while the relay has a session. */
  #leave() {
    if (Atomics.load(this.#isConnected, 0)) this.#ask({ leave: true }, LEAVE_TIMEOUT_MS);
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

/** Call `leave` last of all on each way out that does not first stop the worker threads. */
function beforeAbruptExit(leave) {
  function wrap(name, wrapper) {
    const original = process[name];
    if (original)
      process[name] = (...given) => wrapper(() => original.apply(process, given), given);
  }
  wrap("reallyExit", (exit) => (leave(), exit()));
  wrap("execve", (exec) => (leave(), exec()));
  wrap("_kill", (kill, [pid, signal]) => {
    if (signal && [0, -1, process.pid, -process.pid].includes(+pid)) leave();
    return kill();
  });
  wrap("_fatalException", (handle) => {
    let isHandled = false;
    try {
      return (isHandled = handle());
    } finally {
      if (!isHandled) leave();
    }
  });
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
