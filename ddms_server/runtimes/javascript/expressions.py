"""The JavaScript that is evaluated in a program's threads."""

PAGE_LIMIT = "performance.memory.jsHeapSizeLimit"

# A heap runs out when its old space does. V8's `heap_size_limit` also counts the young space, which
# matters only beside an old space that the user has made small.
LIMIT = """(() => {
  const options = `${process.env.NODE_OPTIONS} ${process.execArgv.join(" ")}`.replace(/_/g, "-");
  const last = (name) => +[...options.matchAll(`--${name}[= ]"?(\\\\d+)`)].pop()?.[1] * 2 ** 20;
  const ofWorker = require("worker_threads").resourceLimits.maxOldGenerationSizeMb * 2 ** 20;
  if (ofWorker) return last("max-old-space-size") || ofWorker;
  const whole = require("v8").getHeapStatistics().heap_size_limit;
  const memory = Math.min(process.constrainedMemory?.() || Infinity, require("os").totalmem());
  const byShare = (last("max-old-space-size-percentage") / 2 ** 20 / 100) * memory;
  const lessYoung = whole - 3 * last("max-semi-space-size");
  return Math.min(byShare || last("max-old-space-size") || lessYoung || whole, whole);
})()"""
LARGE_BYTES = """require("v8").getHeapSpaceStatistics()
  .reduce((sum, space) => sum + space.space_name.includes("large") * space.space_used_size, 0)"""
ABOUT = """({
  pid: process.pid, script: process.argv[1], version: process.version,
  isTracking: /--track.heap.objects/.test([process.execArgv, process.env.NODE_OPTIONS]),
})"""
# A promise for the event loop's next turn. It uses no timer, which the program may have faked.
NEXT_TURN = "Atomics.waitAsync(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1).value"
COLLECT = """(() => {
  const [v8, findGc] = [require("v8"), () => require("vm").runInNewContext("globalThis.gc")];
  let gc = findGc();
  if (!gc) {
    v8.setFlagsFromString("--expose-gc");
    gc = findGc();
    v8.setFlagsFromString("--no-expose-gc");
  }
  gc();
})()"""
MEMORY_LEFT = """(() => {
  const read = (name) => process.platform == "linux" && require("fs").readFileSync(`/proc/${name}`);
  const figure = (name, label) => +RegExp(`${label}\\s+(\\d+)`).exec(read(`self/${name}`))?.[1];
  const left = (limit, used) => figure("limits", limit) - 1024 * figure("status", used) || Infinity;
  const free = process.availableMemory ? process.availableMemory() : require("os").freemem();
  const underUlimit = Math.min(left("data size", "VmData:"), left("address space", "VmSize:"));
  return Math.max(0, Math.min(free, underUlimit));
})()"""
# A thread's heap, resident and in use, and its buffers. Compiled code is told by its mappings.
PARTS = """(() => {
  const spaces = require("v8").getHeapSpaceStatistics();
  const ofData = spaces.filter((space) => !space.space_name.includes("code"));
  const sum = (key) => ofData.reduce((total, space) => total + space[key], 0);
  return [sum("physical_space_size"), sum("space_used_size"), process.memoryUsage().arrayBuffers];
})()"""
# Off Linux, only the resident size is known, which also counts mapped files.
PROCESS_BYTES = """(() => {
  if (process.platform != "linux") return process.memoryUsage().rss;
  const status = require("fs").readFileSync("/proc/self/status", "latin1");
  const kib = (label) => +RegExp(`${label}:\\s+(\\d+)`).exec(status)?.[1];
  return 1024 * (kib("RssAnon") + kib("VmSwap"));
})()"""
