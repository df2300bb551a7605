// One object: why it lives, what is in it, and who refers to it.

import { option } from "../base/address.js";
import { h } from "../base/dom.js";
import { count, printable, sentence, shortened, size } from "../base/format.js";
import { figures, joined, muted, nothing, section, warning } from "../parts/layout.js";
import { List } from "../parts/lists.js";
import { placeText } from "./lines.js";
import { classLink, code, itemLink, pathList, retainedSize } from "./links.js";

const PAGE = 25; // which is also what a one-file report holds of each list
const LONGEST_TEXT = 20_000;

/** `id` may also be a name, as for `ddms show`. */
export function objectPage(dump, id = option("name")) {
  const pageFrom = (skip) => dump.ask({ question: "show", object: id, skip, top: PAGE });

  /** Each list is paged by itself, though one answer has the same page of them all. */
  function listSection(title, key, total, columns) {
    if (!total) return null;
    const list = new List(key, { top: PAGE });
    const table = dump.show(pageFrom(list.skip), (page) => list.table(columns, page[key], total));
    return section(title, muted(count(total)), table);
  }

  const retained = (pick = (item) => item) => ({
    title: "Retained",
    isNumber: true,
    cell: (row) => retainedSize(pick(row)),
  });
  const object = { title: "Object", cell: (item) => itemLink(dump, item) };
  return dump.show(pageFrom(0), (shown) => [
    summary(dump, shown),
    pathSection(dump, shown),
    listSection(entriesTitle(shown), "entries", shown.entry_count, [
      shown.has_keys
        ? { title: "Key", cell: ({ key }) => itemLink(dump, key) }
        : { title: "Index", kind: "when", cell: ({ index }) => index },
      { title: "Value", cell: ({ value }) => itemLink(dump, value) },
      retained(({ value }) => value),
    ]),
    listSection("Fields", "fields", shown.field_count, [
      { title: "Name", kind: "field", cell: ({ name }) => code(name) },
      {
        title: "Value",
        cell: (field) => ("class" in field ? itemLink(dump, field) : plainValue(field)),
      },
      retained(),
    ]),
    listSection("Referrers", "referrers", shown.referrer_count, [
      object,
      { title: "By", cell: ({ name }) => code(name ?? "") },
      retained(),
    ]),
    listSection("What it dominates", "dominates", shown.dominated_count, [object, retained()]),
  ]);
}

function entriesTitle({ length }) {
  return length == null ? "Recorded entries" : "Entries";
}

function plainValue({ value, redacted, missing }) {
  if (missing) return code("(missing)");
  if (redacted) return muted("redacted");
  return value === null ? muted(code("null")) : code(value);
}

function summary(dump, shown) {
  const { id, class: label, title = label, text, holds, dominator } = shown;
  const ownClass = dump.classOf(label);
  const held = holds.map(({ name, instances }) => [
    `${count(instances)} × `,
    classLink(dump, name, shown.part_titles),
  ]);
  const tree = h(
    "a",
    { href: dump.branchAddress({ id, levels: 0 }) },
    "Show it in the dominator tree",
  );
  const facts = [
    shown.place && ["At ", placeText(shown.place)],
    !shown.place && shown.class_place && ["Its class is at ", placeText(shown.class_place)],
    held.length > 0 && ["Retains ", joined(held, ", ")],
    dominator && ["Dominated by ", itemLink(dump, dominator)],
    shown.dominated_count > 0 && tree,
  ];
  const name = ownClass
    ? h("a", { href: dump.classAddress(ownClass) }, printable(title))
    : printable(title);
  return [
    h("h2.subject", {}, name, " ", h("code.id", {}, id)),
    shown.notes.map((note) => warning(sentence(note))),
    figures([
      ["Retained", shown.reachable ? size(shown.retained_bytes) : "nothing"],
      ["Own size", size(shown.shallow_bytes)],
      shown.native_bytes > 0 && ["Native", size(shown.native_bytes)],
      shown.length != null && ["Length", count(shown.length)],
    ]),
    facts.filter(Boolean).map((fact) => h("p.fact", {}, fact)),
    text != null && textSection(text),
  ];
}

function textSection(text) {
  const lines = shortened(text, LONGEST_TEXT).split("\n").map(printable).join("\n");
  const cut = text.length > LONGEST_TEXT && muted(`The first ${count(LONGEST_TEXT)} characters`);
  return section("Text", cut, h("pre.object-text", { tabindex: 0 }, lines));
}

function pathSection(dump, { path, reachable }) {
  const title =
    reachable || !path.length ? "Why it lives" : "Why it lives, though nothing holds it strongly";
  const list = path.length
    ? h("div.card.padded", {}, pathList(dump, path))
    : nothing("Nothing holds it strongly: it is garbage.");
  return section(title, null, list);
}
