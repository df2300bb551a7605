// A dump's tabs, and what is true of all of them.

import { h } from "../base/dom.js";
import { addressOf } from "../base/address.js";
import { sentence } from "../base/format.js";
import { failed, joined, warning } from "../parts/layout.js";
import { classesPage, classPage } from "./classes.js";
import { dominatorsPage } from "./dominators.js";
import { findingsPage } from "./findings.js";
import { flameGraphPage } from "./flame-graph.js";
import { objectPage } from "./object.js";
import { openedPage, openingBox } from "./opening.js";
import { sqlPage } from "./sql.js";
import { threadsPage } from "./threads.js";
import { wastePage } from "./waste.js";

// Those with a `title` have a tab, and the others lie `under` one.
const HEAP_PAGES = {
  "": { title: "Findings", view: findingsPage },
  classes: { title: "Classes", view: classesPage },
  class: { under: "classes", view: classPage },
  object: { view: objectPage },
  open: { view: openedPage },
  dominators: { title: "Dominators", view: dominatorsPage },
  threads: { title: "Threads", view: threadsPage },
  waste: { title: "Waste", view: wastePage },
  sql: { title: "SQL", view: sqlPage },
};
const PROFILE_PAGES = {
  "": { title: "Flame graph", view: flameGraphPage },
  stacks: { title: "Stacks", view: findingsPage },
  classes: { title: "Functions", view: classesPage },
  class: { under: "classes", view: classPage },
};

export function dumpTabs(dump, [name = "", ...rest]) {
  const pages = dump.isProfile ? PROFILE_PAGES : HEAP_PAGES;
  const page = Object.hasOwn(pages, name) ? pages[name] : null;
  // The page asks first, since a dump's questions are answered in turn.
  const content = page ? page.view(dump, ...rest) : failed("a dump has no such page");
  const tab = ([key, { title }]) => {
    const isCurrent = key === (page?.under ?? name);
    const href = dump.address(key ? [key] : []);
    return title && h("a", { href, "aria-current": isCurrent && "page" }, title);
  };
  const analysis = dump.analysis.value?.value;
  const box = !dump.isProfile && !dump.isFile && openingBox(dump);
  return [
    h("nav.tabs", { "aria-label": "The dump's pages" }, Object.entries(pages).map(tab), box),
    analysis && caveats(dump, analysis, name === ""),
    h("div", { key: [name, ...rest].join("/") || "first" }, content),
  ];
}

function caveats(dump, { partial, redacted, notes, dumps_in_file: inFile }, isFirstPage) {
  return [
    partial && warning("This dump is partial: the figures cover only what it holds."),
    redacted && warning("This dump is redacted: its texts, numbers and copies are unknown."),
    inFile > 1 && choiceOfDump(dump, inFile),
    isFirstPage && notes.map((note) => warning(sentence(note))),
  ];
}

function choiceOfDump(dump, inFile) {
  if (dump.isFile)
    return warning(
      `The dump's file holds ${inFile} dumps, and this report is of one; see --which.`,
    );
  const shown = dump.which || 1;
  const numbers = Array.from({ length: inFile }, (_, index) => index + 1);
  const link = (which) => h("a", { href: addressOf(dump.path, { which }) }, `dump ${which}`);
  const others = numbers.filter((which) => which !== shown).map(link);
  return warning(
    `The file holds ${inFile} dumps, and this is dump ${shown}. Open `,
    joined(others, ", "),
    ".",
  );
}
