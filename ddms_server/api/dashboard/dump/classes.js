// A dump's classes, and one class's objects. In a profile they are functions, and their stacks.

import { addressWith, option } from "../base/address.js";
import { h } from "../base/dom.js";
import { count, printable, sentence, size } from "../base/format.js";
import { failed, figures, nothing, section, sizeWithBar, warning } from "../parts/layout.js";
import { List, matching, searchableTable } from "../parts/lists.js";
import { findingCards } from "./findings.js";
import { classLink, code, itemLink, retainedSize } from "./links.js";

// Arrays, and the likes of `(string)`, `{a, b}` and `system / Map`, have no class to show.
const DECLARED_NAME = /^[^\s({[]+$/;

const HEAP_WORDS = {
  title: "Classes",
  kind: "Class",
  things: "Objects",
  own: "Size",
  all: "Retained",
};
const PROFILE_WORDS = {
  title: "Functions",
  kind: "Function",
  things: "Allocations",
  own: "Own",
  all: "With callees",
};

export function classesPage(dump) {
  const words = dump.isProfile ? PROFILE_WORDS : HEAP_WORDS;
  return dump.show(dump.analysis, ({ classes, part_titles: titles, reachable_bytes: total }) => {
    const columns = [
      { title: words.kind, order: "name", cell: (row) => classLink(dump, row.name, titles) },
      {
        title: words.things,
        order: "instances",
        isNumber: true,
        cell: (row) => count(row.instances),
      },
      {
        title: words.own,
        order: "shallow_bytes",
        isNumber: true,
        isExtra: true,
        cell: (row) => size(row.shallow_bytes),
      },
      {
        title: words.all,
        order: "retained_bytes",
        isNumber: true,
        cell: (row) => sizeWithBar(row.retained_bytes, total),
      },
    ];
    const list = new List("classes", { order: "retained_bytes" });
    const textsOf = ({ name }) => [dump.titleOf(name), name];
    const table = searchableTable(words.title, list, columns, classes, textsOf);
    return [table, unusedClassesSection(dump)];
  });
}

/** Return the classes that the search finds and that have no objects, but perhaps statics. */
function unusedClassesSection(dump) {
  const search = "classes.search";
  if (dump.isProfile || dump.isFile || !option(search)?.trim()) return null;
  return dump.show(dump.ask({ question: "classes", class: "*" }), (names) => {
    const found = matching(search, names, (name) => name).filter((name) => !dump.classOf(name));
    return found.length > 0 && classNamesSection(dump, "Classes with no objects", found);
  });
}

/** Return a list of classes, each of which opens to its objects, or else to its statics. */
export function classNamesSection(dump, title, names) {
  const list = new List("names");
  if (list.skip >= names.length) list.skip = 0; // a longer search has left fewer
  const link = (name) =>
    h("a", { href: dump.address(["open"], { name }) }, code(dump.titleOf(name)));
  const table = list.table([{ title: "Class", cell: link }], list.pageOf(names), names.length);
  return section(title, null, table);
}

export function classPage(dump, name = option("name")) {
  if (!name) return failed("the address names no class");
  const words = dump.isProfile ? PROFILE_WORDS : HEAP_WORDS;
  const objects = !dump.isProfile && objectsSection(dump, name);
  const row = dump.analysis.value?.value.classes.find((each) => each.name === name);
  return [
    h("h2.subject", {}, printable(dump.titleOf(name))),
    row &&
      figures([
        [words.things, count(row.instances)],
        [words.own, size(row.shallow_bytes)],
        [words.all, size(row.retained_bytes)],
      ]),
    objects,
    (row || dump.isProfile) && !(dump.isFile && objects) && holdersSection(dump, name),
  ];
}

function objectsSection(dump, name) {
  const list = new List("objects", { top: 15 });
  const subclasses = Boolean(option("subclasses"));
  const asked = dump.ask({
    question: "objects",
    class: name,
    subclasses,
    skip: list.skip,
    top: list.top,
  });
  const columns = [
    { title: "Object", cell: (item) => itemLink(dump, item) },
    { title: "Size", isNumber: true, isExtra: true, cell: (item) => size(item.shallow_bytes) },
    { title: "Retained", isNumber: true, cell: retainedSize },
  ];
  const href = addressWith({ subclasses: !subclasses, "objects.skip": 0 });
  const widen = h(
    "a.button.quiet",
    { href },
    subclasses ? "Without subclasses" : "With subclasses",
  );
  const statics =
    DECLARED_NAME.test(name) &&
    h("a.button.quiet", { href: dump.address(["object"], { name }) }, "The class itself");
  return section(
    "Its objects, largest first",
    !dump.isFile && [statics, widen],
    dump.show(asked, (items, { total, notes }) => [
      notes.map((note) => warning(sentence(note))),
      total ? list.table(columns, items, total) : nothing("It has no objects."),
    ]),
  );
}

function holdersSection(dump, name) {
  const holders = dump.show(dump.ask({ question: "why", what: name }), (found, { notes }) => [
    found.length
      ? findingCards(dump, "holders", found)
      : nothing("Nothing holds them strongly: they are garbage."),
    notes?.map((note) => h("p.footnote", {}, sentence(note))),
  ]);
  return section(dump.isProfile ? "The stacks through it" : "Who holds them", null, holders);
}
