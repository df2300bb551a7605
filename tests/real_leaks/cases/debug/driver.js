// A print spooler traces each job under a namespace of its own. The library lists every tracer
// that it has made, so that it can switch them on later.
const readline = require("readline");
const trace = require("debug")("spooler");

const printers = Array.from({ length: 25000 }, (_, n) => ({ room: `Room ${n}`, sheets: 0 }));
const history = [];
let lastTicket = 0;

function print(pages) {
  const ticket = ++lastTicket;
  const traceJob = trace.extend(`ticket-${ticket}`);
  const printer = printers[ticket % printers.length];
  traceJob("sending %d pages to %s", pages, printer.room);
  printer.sheets += Math.ceil(pages / 2);
  history.push({ ticket, pages });
  if (history.length > 300) history.shift();
}

function drainQueue(jobs) {
  for (let job = 0; job < jobs; job++) print(1 + (job % 12));
}

async function main() {
  drainQueue(400);
  console.log("ready");
  for await (const _ of readline.createInterface({ input: process.stdin })) {
    drainQueue(4500);
    console.log("done");
  }
}

main();
