// The verdict of a comparison, and what grew. A one-file report has no `before`.

import { h } from "../base/dom.js";
import { counted, printable, sentence, signed, size } from "../base/format.js";
import { change, joined, nothing, section, warning } from "../parts/layout.js";
import { List } from "../parts/lists.js";
import { mechanismText } from "./findings.js";
import { lineList } from "./lines.js";
import { code, pathList, stackList } from "./links.js";

export function growthSections(diff, before, after) {
  const parts = diff.outside_heap.filter(({ course }) => course !== "levelled");
  return [
    h("p.note.card", {}, printable(diff.verdict_text)),
    diff.partial && warning("A dump is partial: the figures cover only what it holds."),
    [...diff.warnings, ...diff.notes].map((text) => warning(sentence(text))),
    section(
      `${after.isProfile ? "Stacks" : "Holders"} that grew`,
      null,
      diff.holders.length ? holders(diff.holders, before, after) : nothing("None goes on growing."),
    ),
    parts.length > 0 && section("Outside the heap", null, parts.map(partCard)),
  ];
}

function holders(grown, before, after) {
  const list = new List("holders", { top: 5 });
  const shown = list.pageOf(grown);
  const card = (each) => (after.isProfile ? stackCard(after, each) : holderCard(before, after, each));
  return [shown.map(card), list.pager(shown.length, grown.length)];
}

function holderCard(before, after, holder) {
  const { name, id, earlier_id: earlierId, bytes_delta: growth, retained_bytes: bytes } = holder;
  const earlier = earlierId ? `${size(bytes - growth)} before` : "Not there before";
  const sizes = [
    before && earlierId ? h("a", { href: before.objectAddress(earlierId) }, earlier) : earlier,
    h("a", { href: after.objectAddress(id) }, `${size(bytes)} after`),
  ];
  const nouns = holder.new_threads ? ["thread", "threads"] : ["entry", "entries"];
  const entries = holder.entries_delta && signed(holder.entries_delta, (n) => counted(n, ...nouns));
  return growthCard(h("a.title", { href: after.objectAddress(id) }, code(name)), growth, [
    lineList(holder.lines),
    h("p", {}, joined([joined(sizes, " → "), entries])),
    h("p", {}, code(holder.short_path)),
    holder.mechanism && h("p", {}, mechanismText(holder.mechanism)),
    pathList(after, holder.path),
  ]);
}

function stackCard(dump, { name, stack, bytes_delta: growth, retained_bytes: bytes }) {
  return growthCard(h("span.title", {}, code(name)), growth, [
    h("p", {}, `${size(bytes - growth)} before → ${size(bytes)} after`),
    stackList(dump, stack),
  ]);
}

function partCard({ name, bytes, bytes_delta: growth, advice, next_command: nextCommand }) {
  return growthCard(h("span.title", {}, code(name)), growth, [
    h("p", {}, bytes.map((each) => size(each)).join(" → ")),
    h("p", {}, sentence(advice)),
    h("p", {}, "Next: ", code(nextCommand)),
  ]);
}

function growthCard(title, growth, lines) {
  const header = h("header", {}, title, h("strong.number", {}, change(growth)));
  return h("article.finding.card", {}, header, lines);
}
