// A script feeds jobs to a long-running worker and follows the log on its standard error.
// Started by zx, the worker's whole log is also kept, in strings that only grow.
const { spawn } = require("child_process");
const readline = require("readline");
const { pathToFileURL } = require("url");

const RECENT_LINES = 500;
const recentLines = [];
let jobsSent = 0;

async function startWorker() {
  if (process.argv[2] === "fixed") {
    return spawn("cat >&2", { shell: true });
  }
  const { $ } = await import(pathToFileURL(require.resolve("zx")));
  return $`cat >&2`.quiet().stdio("pipe").run().child;
}

async function runJobs(worker, log, count) {
  for (let n = 0; n < count; n++) {
    worker.stdin.write(`job ${jobsSent++}: ${"frame encoded, ".repeat(20)}finished\n`);
    const { value: line } = await log.next();
    recentLines.push(line);
    if (recentLines.length > RECENT_LINES) {
      recentLines.shift();
    }
  }
}

async function main() {
  const worker = await startWorker();
  const log = readline.createInterface({ input: worker.stderr })[Symbol.asyncIterator]();
  await runJobs(worker, log, 500);
  console.log("ready");
  for await (const _ of readline.createInterface({ input: process.stdin })) {
    await runJobs(worker, log, 1500);
    console.log("done");
  }
  worker.stdin.end();
}

main();
