// A server reads its translations afresh for each page, so that edits show at once.
// Every copy of the module stays among the children of the module that loaded it.
const fs = require("fs");
const os = require("os");
const path = require("path");
const readline = require("readline");
const requireUncached = require("require-uncached");

const folder = fs.mkdtempSync(path.join(os.tmpdir(), "translations-"));
const translationsFile = path.join(folder, "en.json");
const phrases = Array.from({ length: 50 }, (_, n) => `This is the text of phrase number ${n}`);
fs.writeFileSync(translationsFile, JSON.stringify({ phrases }));

const RECENT_PAGES = 200;
const recentPages = new Map();
let pagesServed = 0;

function renderPage(number) {
  const translations = requireUncached(translationsFile);
  return `<h1>Page ${number}</h1><p>${translations.phrases.join(" ")}</p>`;
}

function batch(count) {
  for (let n = 0; n < count; n++) {
    const number = pagesServed++;
    recentPages.set(number, renderPage(number));
    recentPages.delete(number - RECENT_PAGES);
  }
}

async function main() {
  await batch(200);
  console.log("ready");
  for await (const _ of readline.createInterface({ input: process.stdin })) {
    await batch(400);
    console.log("done");
  }
  fs.rmSync(folder, { recursive: true });
}

main();
