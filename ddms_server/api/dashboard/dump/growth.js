// The verdict of a comparison, and what grew.

import { h } from "../base/dom.js";
import { count, counted, printable, sentence, signed, size } from "../base/format.js";
import { badge, change, joined, muted, section, warning } from "../parts/layout.js";
import { List } from "../parts/lists.js";
import { mechanismText } from "./findings.js";
import { lineList } from "./lines.js";
import { code, pathList, stackList } from "./links.js";

const VERDICT_BADGES = {
  growing: ["Growing", "bad"],
  steady: ["Steady", "good"],
  unknown: ["Unknown", "warm"],
};

/** Return the verdict, and a card for each holder and each part of the process that grew.
 *
 * `dumps` has the `first` and the `last` of those compared, for links. Either may be missing.
 */
export function growthSections(diff, dumps) {
  const noun = diff.is_profile ? "Stacks" : "Holders";
  const grownCard = (each) => (diff.is_profile ? stackCard : holderCard)(each, dumps);
  const unlisted = diff.unlisted_holders;
  const parts = diff.outside_heap.filter(({ course }) => course !== "levelled");
  const isWorrying = diff.verdict !== "steady";
  return [
    verdictCard(diff),
    diff.partial && warning("A dump is partial: the figures cover only what it holds."),
    [...diff.warnings, ...diff.notes].map((text) => warning(sentence(text))),
    diff.holders.length > 0 &&
      section(
        `${noun} that grew`,
        unlisted > 0 && muted(`${count(unlisted)} smaller ones are not listed`),
        pagedCards("holders", diff.holders, grownCard),
      ),
    parts.length > 0 &&
      section(
        "Outside the heap",
        null,
        parts.map((part) => partCard(part, isWorrying)),
      ),
    diff.levelled_off.length > 0 &&
      section("Gains that are no leak", null, levelledTable(diff.levelled_off)),
  ];
}

function verdictCard({ verdict, verdict_text: text }) {
  const words = printable(text).replace(/^(Growing|Steady|Unknown): /, "");
  const pieces = sentence(words).split("`");
  return h(
    "p.verdict.note.card",
    {},
    badge(...VERDICT_BADGES[verdict]),
    pieces.map((piece, index) => (index % 2 ? h("code", {}, piece) : piece)),
  );
}

function pagedCards(name, all, card) {
  const list = new List(name, { top: 5 });
  const shown = list.pageOf(all);
  return [shown.map(card), list.pager(shown.length, all.length)];
}

function holderCard(holder, { first, last }) {
  const { name, id, earlier_id: earlierId, used_bytes: used, bound } = holder;
  const firstAddress = earlierId && first?.objectAddress(earlierId);
  const lastAddress = last?.objectAddress(id);
  const nouns = holder.new_threads ? ["thread", "threads"] : ["entry", "entries"];
  const entries = holder.entries_delta && signed(holder.entries_delta, (n) => counted(n, ...nouns));
  return growthCard(h("a.title", { href: lastAddress }, code(name)), holder, [
    lineList(holder.lines),
    sizesLine(holder, { firstAddress, lastAddress, remark: entries }),
    used && h("p", {}, "In use: ", series(used)),
    bound && h("p", {}, `Its bound is too high to help: ${fillWords(bound)}.`),
    h("p", {}, code(holder.short_path)),
    holder.mechanism && h("p", {}, mechanismText(holder.mechanism)),
    last && pathList(last, holder.path),
  ]);
}

function stackCard(holder, { last }) {
  return growthCard(h("span.title", {}, code(holder.name)), holder, [
    sizesLine(holder),
    last && stackList(last, holder.stack),
  ]);
}

function partCard(part, isWorrying) {
  const advice = [
    h("p", {}, sentence(part.advice)),
    Boolean(part.next_command) && h("p", {}, "Next: ", code(part.next_command)),
  ];
  return growthCard(h("span.title", {}, code(part.name)), part, [
    sizesLine(part),
    isWorrying ? advice : h("p", {}, "Objects in the dump own this gain."),
  ]);
}

function growthCard(title, { bytes, bytes_delta: gain }, lines) {
  const header = h("header", {}, title, bars(bytes), h("strong.number", {}, change(gain)));
  return h("article.finding.card", {}, header, lines);
}

/** Return a small picture of the sizes, with a bar for each dump. */
function bars(sizes) {
  const largest = Math.max(1, ...sizes);
  const bar = (bytes) => h("span", { style: { height: `${(100 * bytes) / largest}%` } });
  return h("span.bars", { "aria-hidden": "true" }, sizes.map(bar));
}

/** Return the size at each dump. The first and the last are links, if they have an address. */
function sizesLine({ bytes, course }, { firstAddress, lastAddress, remark } = {}) {
  const addresses = { 0: firstAddress, [bytes.length - 1]: lastAddress };
  const sizes = bytes.map((each, index) => h("a", { href: addresses[index] }, size(each)));
  const doubt = course === "unsettled" && bytes.length > 2 && "this may have ended";
  return h("p.sizes", {}, "In each dump: ", joined([joined(sizes, " → "), remark, doubt]));
}

function series(sizes) {
  return sizes.map((each) => size(each)).join(" → ");
}

function levelledTable(holders) {
  const list = new List("levelled", { top: 5 });
  const columns = [
    { title: "Holder", cell: ({ name }) => code(name) },
    { title: "In each dump", isExtra: true, cell: ({ bytes }) => series(bytes) },
    { title: "Why", kind: "text", cell: whyNoLeak },
    { title: "Gain", isNumber: true, cell: ({ bytes_delta: gain }) => signed(gain, size) },
  ];
  return list.table(columns, list.pageOf(holders), holders.length);
}

function whyNoLeak({ bound, is_soft: isSoft }) {
  if (bound) return `It is filling: ${fillWords(bound)}`;
  return isSoft ? "The collector clears it when the heap is full" : "It has levelled off";
}

function fillWords({ entries, most_entries: most, most_bytes: mostBytes }) {
  return `it has ${count(entries)} of ${count(most)} entries, and stops at about ${size(mostBytes)}`;
}
