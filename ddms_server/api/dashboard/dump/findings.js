// A dump's first page: what has leaked, and what holds the memory.

import { addressWith, option } from "../base/address.js";
import { h } from "../base/dom.js";
import { count, counted, percent, printable, sentence, size } from "../base/format.js";
import { badge, figures, joined, muted, nothing, section, sizeWithBar } from "../parts/layout.js";
import { List, matching, searchField } from "../parts/lists.js";
import { lineList } from "./lines.js";
import { classLink, code, objectLink, frameList, pathList, stackList } from "./links.js";

const CARDS = 10;

export function findingsPage(dump) {
  return dump.show(dump.analysis, (analysis) => {
    const total = analysis.reachable_bytes + analysis.native_bytes;
    const { leaks, suspects, bitmaps, biggest } = analysis;
    const title = dump.isProfile ? "The largest stacks" : "What holds the memory";
    return [
      totals(dump, analysis),
      leaks.length > 0 && leaksSection(dump, leaks, total),
      section(
        title,
        null,
        suspects.length
          ? findingCards(dump, "suspects", suspects, total)
          : nothing("No one holder stands out."),
      ),
      !dump.isProfile && !leaks.length && h("p.footnote", {}, leakChecks(analysis.leak_rules)),
      bitmaps.length > 0 && bitmapsSection(dump, bitmaps),
      !dump.isProfile && biggest.length > 0 && biggestSection(dump, biggest, total),
    ];
  });
}

export function totals(dump, analysis) {
  const { heaps, total_bytes: all, reachable_bytes: live } = analysis;
  const sizes = {
    Garbage: all - live,
    "Held only softly": analysis.soft_bytes,
    "To be finalized": analysis.finalizer_bytes,
    Native: analysis.native_bytes,
    "In no object": analysis.suspicious_bytes,
    ...Object.fromEntries(
      Object.entries(heaps).map(([name, bytes]) => [`${printable(name)} heap`, bytes]),
    ),
  };
  return figures([
    ["Live", size(live)],
    [dump.isProfile ? "Allocations" : "Objects", count(analysis.object_count)],
    ...Object.entries(sizes).map(([label, bytes]) => bytes > 0 && [label, size(bytes)]),
  ]);
}

/** A page of cards, for what `analyze` or `why` has found.
 *
 * Shares are of `total`. With none, a stack has every frame.
 */
export function findingCards(dump, name, found, total) {
  const list = new List(name, { top: CARDS });
  const shown = list.pageOf(found);
  return [
    shown.map((held) => findingCard(dump, held, total)),
    list.pager(shown.length, found.length),
  ];
}

function findingCard(dump, held, total) {
  const bytes = held.retained_bytes + held.native_bytes;
  const href = dump.isProfile ? dump.classAddress(held.class) : dump.objectAddress(held.id);
  const header = h(
    "header",
    {},
    h("a.title", { href }, code(held.name)),
    held.reason && badge(printable(held.reason), held.known ? "plain" : "bad"),
    held.known && badge(`a known leak of Android: ${printable(held.known)}`),
    h("strong.number", {}, total ? sizeWithBar(bytes, total) : size(bytes)),
    total > 0 && h("span.share.muted.number", {}, percent(bytes, total)),
  );
  const facts = dump.isProfile ? [counted(held.instances, "allocation")] : description(dump, held);
  const isFolded = held.stack && total !== undefined;
  const whole = dump.isProfile ? frameList : pathList;
  const path = isFolded ? stackList(dump, held.stack) : whole(dump, held.path);
  return h(
    "article.finding.card",
    {},
    header,
    !dump.isProfile && lineList(held.lines),
    facts.filter(Boolean).map((fact) => h("p", {}, fact)),
    path,
  );
}

function description(dump, held) {
  const named = (name) =>
    dump.classOf(name) ? classLink(dump, dump.classOf(name)) : code(dump.titleOf(name));
  const many = [`${count(held.instances)} × `, named(held.class)];
  const classes = held.holds.map(({ name, id, shallow_bytes: bytes }) => [
    id ? objectLink(dump, id, name) : named(name),
    ` ${size(bytes)}`,
  ]);
  return [
    held.how && sentence(held.how),
    held.reason && ["Leaks ", many, `; signature ${held.signature}`],
    !held.reason && ["Holds ", held.summary ? printable(held.summary) : many],
    held.summary && code(held.short_path),
    held.samples.length > 0 && ["Such as ", joined(held.samples.map(code), ", ")],
    classes.length > 0 && ["Largest classes: ", joined(classes, ", ")],
    held.native_bytes > 0 && `${size(held.native_bytes)} of it is outside the heap`,
    mechanismText(held.mechanism),
  ];
}

/** Return how a holder piles up and the usual cure, or nothing if the dump proves no mechanism. */
export function mechanismText(mechanism) {
  return mechanism && [h("strong", {}, mechanism.sentence), ` Usual cure: ${mechanism.cure}`];
}

/** Their classes are listed first, so that many leaks of one cannot hide another. */
function leaksSection(dump, leaks, total) {
  const chosen = option("leaked");
  const ofClass = chosen ? leaks.filter((leak) => leak.class === chosen) : leaks;
  const found = matching(
    "leaks.search",
    ofClass,
    (leak) => `${leak.name} ${leak.class} ${leak.reason}`,
  );
  const choice = (name, label, some) => {
    const instances = some.reduce((sum, leak) => sum + leak.instances, 0);
    const href = addressWith({ leaked: name, "leaks.skip": 0 });
    return h(
      "a.button",
      { href, "aria-current": name === chosen && "true" },
      label,
      " ",
      muted(count(instances)),
    );
  };
  const byClass = [...Map.groupBy(leaks, (leak) => leak.class)];
  const areMany = leaks.length > 3;
  return section(
    "Leaks",
    areMany && searchField("leaks.search", "Search leaks", ["leaks"]),
    areMany &&
      h(
        "nav.choices.actions",
        { "aria-label": "Leaked classes" },
        choice(null, "All", leaks),
        byClass.map(([name, some]) => choice(name, code(name), some)),
      ),
    found.length ? findingCards(dump, "leaks", found, total) : nothing("No leak matches."),
  );
}

function leakChecks(rules) {
  if (rules.length) return `No certain leak was found among ${rules.join(" or ")}.`;
  return "Nothing in this dump could be checked for a certain leak. Compare two dumps to see what grows.";
}

function bitmapsSection(dump, bitmaps) {
  const list = new List("bitmaps", { top: 5 });
  const columns = [
    {
      title: "Bitmap",
      cell: ({ id, width, height }) => objectLink(dump, id, `${width ?? "?"} × ${height ?? "?"}`),
    },
    { title: "In the heap", isNumber: true, cell: (each) => size(each.retained_bytes) },
    { title: "Native", isNumber: true, cell: (each) => size(each.native_bytes) },
  ];
  return section(
    "The largest bitmaps",
    null,
    list.table(columns, list.pageOf(bitmaps), bitmaps.length),
  );
}

function biggestSection(dump, biggest, total) {
  const columns = [
    {
      title: "Object",
      cell: (each) => [
        objectLink(dump, each.id, dump.titleOf(each.class)),
        " ",
        h("code.id", {}, each.id),
      ],
    },
    { title: "Retained", isNumber: true, cell: (each) => sizeWithBar(each.retained_bytes, total) },
  ];
  const shown = biggest.slice(0, 5);
  const more = h("a", { href: dump.address(["dominators"]) }, "All of the dominator tree");
  return section(
    "The largest objects",
    more,
    new List("biggest").table(columns, shown, shown.length),
  );
}
