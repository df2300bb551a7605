// The second test fails, and names `listeners`.
const { test } = require("node:test");
const { assertNoLeaks } = require("./no-leaks.cjs");

const listeners = new Set();

function watchPrices() {
  const listener = {};
  listeners.add(listener);
  return { close: () => listeners.delete(listener) };
}

test("a closed watch leaves nothing", () =>
  assertNoLeaks(() => watchPrices().close(), "--rounds", "200"));

test("a forgotten watch leaves nothing", () =>
  assertNoLeaks(() => watchPrices(), "--rounds", "200"));
