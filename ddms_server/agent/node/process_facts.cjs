// What a dump at exit says of its process. The daemon adds this to any other dump.
// It is `model/process_facts.py`, as `protocol/trailer.py` stores it.
"use strict";

const fs = require("fs");
const v8 = require("v8");

const VERSION = 1;
const NO_LIMIT = 2 ** 60; // cgroup v1 spells it as a huge number

/** Return the facts. Call it before the snapshot, which takes memory for itself. */
function factsNow() {
  const { total_physical_size: resident, used_heap_size: used } = v8.getHeapStatistics();
  const total = privateBytes();
  const heap = Math.min(resident, total);
  const direct = Math.min(process.memoryUsage().arrayBuffers, total - heap);
  const parts = [
    { name: "heap", bytes: heap, unused_bytes: Math.max(heap - used, 0) },
    { name: "direct", bytes: direct },
    { name: "other", bytes: total - heap - direct },
  ];
  const limit = process.constrainedMemory?.();
  const isLimited = limit && limit < NO_LIMIT;
  const account = { process_bytes: total, parts, limit_bytes: isLimited ? limit : null };
  return { version: VERSION, taken: new Date().toISOString(), pid: process.pid, account };
}

/** Return the bytes that belong to no file; or off Linux, all that are resident. */
function privateBytes() {
  if (process.platform !== "linux") return process.memoryUsage.rss();
  const status = fs.readFileSync("/proc/self/status", "latin1");
  const kibibytes = (label) => parseInt(status.split(label)[1]) || 0;
  return 1024 * (kibibytes("RssAnon:") + kibibytes("VmSwap:"));
}

/** Put the facts in place of the last brace of a snapshot's file. */
function append(file, facts) {
  const quoted = JSON.stringify(JSON.stringify(facts)).replaceAll("]", "\\u005d");
  fs.truncateSync(file, fs.statSync(file).size - "}".length);
  fs.appendFileSync(file, `,\n"ddms_process":{"facts":${quoted}}}`);
}

module.exports = { factsNow, append };
