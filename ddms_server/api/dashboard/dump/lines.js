// A holder's lines. Each says what it does, and how that is known.

import { h } from "../base/dom.js";
import { count, counted, printable } from "../base/format.js";
import { muted } from "../parts/layout.js";
import { code } from "./links.js";

const FIRST_SHOWN = 3;

// What was seen to happen is in the past tense. The code only shows what can happen.
const SEEN = { adds: "Added at", removes: "Removed at", uses: "Used at" };
const IN_CODE = {
  adds: "Can add at",
  removes: "Can remove at",
  uses: "Used at",
  allocates: "Can make at",
};

/** Return the first lines and the first that removes, with the others folded away. */
export function lineList(lines = []) {
  const removing = lines.find(({ kind }) => kind === "removes");
  const isShown = (line, at) => at < FIRST_SHOWN || line === removing;
  const others = lines.filter((line, at) => !isShown(line, at));
  const list = (some) => h("ul.lines", {}, some.map(lineItem));
  const more = h("summary", {}, counted(others.length, "more line"));
  return [
    lines.length > 0 && list(lines.filter(isShown)),
    others.length > 0 && h("details", {}, more, list(others)),
  ];
}

/** Return a place in the form that an editor opens, and its function. */
export function placeText({ file, line, column, function: name }) {
  const address = [file, line, column].filter(Boolean).join(":");
  return [h("code.place", {}, printable(address)), name && [" in ", code(name)]];
}

function lineItem(line) {
  const caller = line.callers.at(-1);
  return h(
    "li",
    {},
    h("strong", {}, verb(line)),
    " ",
    placeText(line),
    line.through && [", through ", code(line.through)],
    line.count != null && `, ${tally(line)}`,
    caller && [muted(", called from "), placeText(caller)],
    line.text && h("code.source", {}, printable(line.text)),
  );
}

function verb({ kind, evidence }) {
  if (kind === "allocates" && evidence !== "code") return "Allocated at";
  return (evidence === "watched" ? SEEN : IN_CODE)[kind];
}

function tally({ count: times, evidence, seconds, is_capped: isCapped }) {
  if (evidence === "sampled") return `in ${counted(times, "sample")}`;
  const often = times === 1 ? "once" : `${count(times)} times`;
  if (times) return isCapped ? `at least ${often}` : often;
  return seconds ? `never in ${seconds.toFixed(1)} s` : "never";
}
