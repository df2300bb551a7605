// Keeps the notes of inner programs true when this one ends them, or itself. See `debts.py`.
"use strict";

const { ChildProcess } = require("child_process");
const fs = require("fs");
const path = require("path");
const { signals } = require("os").constants;

const LARGE_BYTES = { python: 32 * 2 ** 20, node: 48 * 2 ** 20 };
const LONGEST_WAIT_MS = 60_000;
const ANSWER_WAIT_MS = 10_000;
const POLL_MS = 20;

function noteSuddenEnds(folder) {
  const beforeSignal = (pid, signal) => {
    const number = signals[signal ?? "SIGTERM"] ?? signal;
    if (number !== signals.SIGKILL && number !== signals.SIGTERM) return;
    if (pid !== process.pid) waitForDump(folder, pid);
    if (number === signals.SIGKILL) callIn(folder, pid);
    if (number === signals.SIGKILL || pid === process.pid || hasDied(pid)) return;
    callIn(folder, pid, () => askForDump(folder, pid));
    withNote(folder, pid, "inner", (file) => renameNote(file, "stopped"));
  };
  precede(ChildProcess.prototype, "kill", (child, signal) => beforeSignal(child.pid, signal));
  precede(process, "kill", (_, pid, signal) => beforeSignal(Math.abs(pid), signal));
  for (const name of ["abort", "reallyExit"]) {
    precede(process, name, () => callIn(folder, process.pid));
  }
}

/** Note that an inner program has exited in order. */
function release(folder, pid) {
  for (const suffix of ["inner", "stopped"]) {
    withNote(folder, pid, suffix, (file) => fs.unlinkSync(file));
  }
}

/** Have a large inner program owe a dump, and take a further action. Note a small one's size. */
function callIn(folder, pid, action) {
  withNote(folder, pid, "inner", (file, runtime) => {
    const size = privateBytes(pid);
    if (size >= LARGE_BYTES[runtime]) {
      renameNote(file, "owed");
      action?.();
    } else if (size) {
      fs.writeFileSync(path.join(folder, `${pid}.size`), String(size), { mode: 0o600 });
    }
  });
}

function renameNote(file, suffix) {
  fs.renameSync(file, file.replace(/inner$/, suffix));
}

/** Have a Python or a Node write a spare dump, and wait for that. A busy one may not answer. */
function askForDump(folder, pid) {
  const request = path.join(folder, `${pid}.asked`);
  fs.writeFileSync(request, "", { flag: "wx", mode: 0o600 });
  waitWhile(pid, () => fs.existsSync(request) && !hasDraft(folder, pid), ANSWER_WAIT_MS);
  waitForDump(folder, pid);
  fs.rmSync(request, { force: true });
}

/** Let a program finish its dump at exit. A pool kills a worker that seems slow to end. */
function waitForDump(folder, pid) {
  waitWhile(pid, () => hasDraft(folder, pid), LONGEST_WAIT_MS);
}

function hasDraft(folder, pid) {
  const isDraft = (name) => name.endsWith(".part") && Number(name.split(".")[2]) === pid;
  return fs.readdirSync(folder).some(isDraft);
}

/** Block for as long as a process lives and a condition holds. */
function waitWhile(pid, condition, mostMs) {
  try {
    for (let waited = 0; waited < mostMs; waited += POLL_MS) {
      if (!condition() || hasDied(pid)) return;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, POLL_MS);
    }
  } catch {
    // The program must go on as it would have.
  }
}

function hasDied(pid) {
  return process.platform === "linux" && !privateBytes(pid);
}

/** Return a process's memory that belongs to no file; or 0 if it has ended, and without /proc. */
function privateBytes(pid) {
  try {
    const status = fs.readFileSync(`/proc/${pid}/status`, "latin1");
    return 1024 * parseInt(status.split("RssAnon:")[1] ?? 0);
  } catch {
    return 0;
  }
}

function withNote(folder, pid, wanted, action) {
  try {
    for (const name of fs.readdirSync(folder)) {
      const [, runtime, debtor, , suffix] = name.split(".");
      if (suffix === wanted && Number(debtor) === pid) action(path.join(folder, name), runtime);
    }
  } catch {
    // The program must go on as it would have.
  }
}

/** Have an action come before each call of a method. It gets the receiver and the arguments. */
function precede(owner, name, action) {
  const original = owner[name];
  owner[name] = function (...given) {
    action(this, ...given);
    return original.apply(this, given);
  };
}

module.exports = { noteSuddenEnds, release };
