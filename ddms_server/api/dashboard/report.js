// The report as one file: a dump's pages, with the answers that were written into it.

import { currentPath } from "./base/address.js";
import { h } from "./base/dom.js";
import { printable } from "./base/format.js";
import { parse } from "./base/json.js";
import { startDrawing } from "./base/screen.js";
import { Dump } from "./dump/dump.js";
import { growthSections } from "./dump/growth.js";
import { dumpTabs } from "./dump/tabs.js";
import { framed } from "./parts/frame.js";
import { pageTitle } from "./parts/layout.js";

const data = parse(document.getElementById("data").textContent);
const { title, command, analysis, objects, growth } = data;

/** It has the shape of a request that has ended. */
function ask(question) {
  const value = answerTo(question);
  if (value) return { hasValue: true, value: { value } };
  const message = `this file does not hold that: it needs the dump and the daemon. Run \`${command}\``;
  return { hasValue: false, error: new Error(message) };
}

function answerTo({ question, object, levels, skip, top }) {
  if (question === "analyze") return analysis;
  if (question === "show") return !skip && objects[object];
  if (question !== "dominators") return null;
  const trail = trailTo(analysis.tree, object ?? analysis.tree.id, levels);
  const branch = trail?.pop();
  if (!branch?.children.length) return null;
  const parts = branch.children.slice(skip, skip + top);
  return { trail, branch, parts, part_count: branch.children.length, members: [] };
}

function trailTo(branch, id, levels) {
  if (branch.id === id && branch.levels === levels) return [branch];
  for (const child of branch.children) {
    const rest = trailTo(child, id, levels);
    if (rest) return [branch, ...rest];
  }
  return null;
}

/** Return whether this file holds what the page at an address shows. */
function holdsPage(address) {
  const [path, query] = address.split("?");
  const [, page, id] = path.split("/");
  const options = new URLSearchParams(query);
  if (page === "object") {
    const isLaterPage = [...options.keys()].some((name) => name.endsWith(".skip"));
    return id in objects && !isLaterPage;
  }
  if (page === "dominators") {
    const branch = { object: options.get("at"), levels: Number(options.get("levels")) };
    return Boolean(answerTo({ question: "dominators", ...branch }));
  }
  return !["class", "threads", "sql"].includes(page);
}

/** Return the page, with the colour taken from each link that leads out of this file. */
function withAbsentLinksMarked(page) {
  const holder = h("div", {}, page);
  for (const link of holder.querySelectorAll("a[href^='#/']")) {
    if (holdsPage(link.getAttribute("href"))) continue;
    link.classList.add("absent");
    link.title = [link.title, "This needs the dump and the daemon"].filter(Boolean).join("\n");
  }
  return [...holder.childNodes];
}

function wholePage() {
  const dump = new Dump({ path: [], isProfile: analysis.is_profile, isFile: true, ask });
  const [has, lacks] = dump.isProfile
    ? ["the largest stacks and the flame graph", "Each function's stacks"]
    : [
        "the findings with their objects, the classes, the top of the dominator tree and the waste",
        "Other objects, threads and SQL",
      ];
  const contents = [
    `This file holds ${has}. ${lacks} need the dump and the daemon: `,
    h("code", {}, printable(command)),
  ];
  const path = currentPath();
  return framed("#/", null, [
    pageTitle(printable(title), contents),
    growth && !path.length && growthSections(growth, { last: dump }),
    dumpTabs(dump, path),
  ]);
}

startDrawing(() => withAbsentLinksMarked(wholePage()));
