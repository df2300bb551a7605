// A shop gives each price look-up a time limit, and the signal by which a shutdown would end it.
// Each finished look-up leaves a listener on that signal.
const { setMaxListeners } = require("events");
const readline = require("readline");
const { pathToFileURL } = require("url");

const loading = import(pathToFileURL(require.resolve("p-timeout")));
const shutdown = new AbortController();
setMaxListeners(0, shutdown.signal);

const catalogue = new Map();
for (let n = 0; n < 60000; n++) {
  catalogue.set(`sku-${n}`, { title: `Article number ${n}`, cents: 100 + (n % 900) });
}

async function findPrice(sku) {
  return catalogue.get(sku).cents;
}

async function batch(count) {
  const { default: pTimeout } = await loading;
  for (let n = 0; n < count; n++) {
    await pTimeout(findPrice(`sku-${n}`), { milliseconds: 5000, signal: shutdown.signal });
  }
}

async function main() {
  await batch(20);
  console.log("ready");
  for await (const _ of readline.createInterface({ input: process.stdin })) {
    await batch(50);
    console.log("done");
  }
}

main();
