// A server makes a logger for each request, on one shared transport. Each logger is piped into the
// transport, whose listeners then keep it.
const readline = require("readline");
const { Writable } = require("stream");
const winston = require("winston");

const routes = new Map(Array.from({ length: 20000 }, (_, n) => [`/page/${n}`, { hits: 0 }]));
const sink = new Writable({ write: (_chunk, _encoding, done) => done() });
const transport = new winston.transports.Stream({ stream: sink });
transport.setMaxListeners(0);
const rootLogger = winston.createLogger({ transports: [transport] });
let requests = 0;

function loggerFor(request) {
  if (process.argv[2] === "fixed") {
    return rootLogger.child({ id: request.id });
  }
  return winston.createLogger({ defaultMeta: { id: request.id }, transports: [transport] });
}

async function handle(request) {
  const log = loggerFor(request);
  routes.get(request.path).hits++;
  log.info(`served ${request.path}`);
  await new Promise(setImmediate);
}

async function batch(count) {
  for (let n = 0; n < count; n++) {
    await handle({ id: requests++, path: `/page/${n}` });
  }
}

async function main() {
  await batch(20);
  console.log("ready");
  for await (const _ of readline.createInterface({ input: process.stdin })) {
    await batch(60);
    console.log("done");
  }
}

main();
