// A gateway rebuilds its rate limiter, over the same store, whenever its settings are reloaded.
// Each rebuild starts an interval timer, and nothing stops the one before.
const readline = require("readline");
const { rateLimit, MemoryStore } = require("express-rate-limit");

const HOUR_MS = 60 * 60 * 1000;
const store = new MemoryStore();
const gateway = { accounts: new Map(), limiter: null };
for (let n = 0; n < 50000; n++) {
  gateway.accounts.set(`account-${n}`, { owner: `user${n}@example.org`, plan: n % 3 });
}

function applySettings(settings) {
  gateway.limiter = rateLimit({ windowMs: HOUR_MS, max: settings.requestsPerHour, store });
}

function batch(count) {
  for (let n = 0; n < count; n++) {
    applySettings({ requestsPerHour: 1000 + n });
  }
}

async function main() {
  await batch(50);
  console.log("ready");
  for await (const _ of readline.createInterface({ input: process.stdin })) {
    await batch(250);
    console.log("done");
  }
}

main();
