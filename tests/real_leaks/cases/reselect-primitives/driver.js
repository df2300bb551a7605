// A search page filters its catalogue through a selector. The default memoizer keeps a result for
// every text that was ever searched for, as long as the catalogue lives.
const readline = require("readline");
const { createSelector, lruMemoize } = require("reselect");

const state = {
  articles: Array.from({ length: 20000 }, (_, n) => ({ title: `Article ${n}`, cents: n % 900 })),
};
const bounded = { memoize: lruMemoize, argsMemoize: lruMemoize };
let searches = 0;

const selectOffers = createSelector(
  [(current) => current.articles, (_, query) => query],
  (articles, query) => articles.slice(0, 10).map((article) => ({ ...article, query })),
  process.argv[2] === "fixed" ? bounded : {},
);

function renderResults(query) {
  const offers = selectOffers(state, query);
  return offers.map((offer) => `<li>${offer.title}</li>`).join("");
}

async function batch(count) {
  for (let n = 0; n < count; n++) {
    renderResults(`search ${searches++}`);
  }
}

async function main() {
  await batch(20);
  console.log("ready");
  for await (const _ of readline.createInterface({ input: process.stdin })) {
    await batch(300);
    console.log("done");
  }
}

main();
