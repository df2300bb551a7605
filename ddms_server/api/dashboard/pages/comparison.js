// What grew from one dump to later ones. The earliest goes first, unless the address has
// `order=given`.

import { addressOf, option } from "../base/address.js";
import { h } from "../base/dom.js";
import { clock, count, printable, size } from "../base/format.js";
import { growthSections } from "../dump/growth.js";
import { classLink } from "../dump/links.js";
import {
  change,
  failed,
  figures,
  joined,
  pageTitle,
  section,
  warning,
  whenAnswered,
} from "../parts/layout.js";
import { List, searchableTable } from "../parts/lists.js";
import { job, recordOf, stageOf, storedDump } from "./stored-dump.js";

export function comparisonPage(ids) {
  if (ids.length < 2) return failed("a comparison needs two dumps; tick them in the overview");
  const requests = ids.map(recordOf);
  const missing = requests.find((each) => !each.hasValue);
  if (missing) return whenAnswered(missing);
  const isGiven = option("order") === "given";
  let records = requests.map((each) => each.value);
  if (!isGiven) records = records.toSorted((a, b) => a.sequence - b.sequence);
  let diff = diffOf(records);
  const trueOrder = !isGiven && diff.value?.value.true_order;
  if (trueOrder) {
    records = trueOrder.map((index) => records[index]);
    diff = diffOf(records);
  }
  const swapped = addressOf(["compare", ...records.map(({ id }) => id).reverse()], {
    order: "given",
  });
  return [
    pageTitle("Comparison", whatIsCompared(records), h("a.button", { href: swapped }, "Swap")),
    trueOrder &&
      h(
        "p.note.card",
        {},
        "The dumps were stored in another order than they were taken in. The earliest is put first.",
      ),
    whenAnswered(
      diff,
      ({ value }) => changes(value, records),
      () => stageOf(records.at(-1).id),
    ),
  ];
}

function diffOf(records) {
  return job(
    { question: "diff" },
    records.map(({ id }) => id),
  );
}

/** Return each dump with the facts that tell it apart, and then the facts that all share. */
function whatIsCompared(records) {
  const facts = records.map(factsOf);
  const shared = facts[0].filter((fact) => facts.every((each) => each.includes(fact)));
  const described = records.map((record, index) => {
    const own = facts[index].filter((fact) => !shared.includes(fact));
    return [dumpLink(record), own.length > 0 && ` (${own.join(", ")})`];
  });
  return joined([joined(described, " → "), ...shared]);
}

function factsOf({ id, method, path, pid, host, labels }) {
  if (method === "file") return [printable(path)];
  const labelled = Object.entries(labels).map(([key, value]) => `${key}=${value}`);
  const facts = [`dump ${id}`, host && `on ${host}`, pid && `pid ${pid}`, ...labelled];
  return facts.filter(Boolean).map(printable);
}

function dumpLink({ id, process, time, taken }) {
  const words = `${printable(process)} at ${clock(taken ?? time)}`;
  return h("a", { href: addressOf(["dump", id]) }, words);
}

function changes(diff, records) {
  if (!diff.of_one_runtime) {
    const runtimes = [...new Set(diff.runtimes)].join(" and ");
    return warning(
      `These dumps are of different runtimes (${runtimes}), so nothing in one can have grown into the other. Choose dumps of one program.`,
    );
  }
  const [before, after] = [records[0], records.at(-1)].map((record) => storedDump(record));
  const processGain = diff.process_bytes_delta;
  return [
    growthSections(diff, { first: before, last: after }),
    section(
      "The whole heap",
      null,
      figures([
        ["Before", size(diff.total_bytes - diff.bytes_delta)],
        ["After", size(diff.total_bytes)],
        ["Change", change(diff.bytes_delta)],
        diff.native_bytes_delta !== 0 && ["Outside the heap", change(diff.native_bytes_delta)],
        processGain != null && ["The whole process", change(processGain)],
      ]),
    ),
    classes(diff.classes, before, after, diff.part_titles),
  ];
}

function classes(rows, before, after, titles) {
  const [noun, things] = after.isProfile ? ["Function", "Allocations"] : ["Class", "Objects"];
  const countLink = (dump, name, number) =>
    number ? h("a", { href: dump.classAddress(name) }, count(number)) : "0";
  const nameLink = ({ name, instances }) => classLink(instances ? after : before, name, titles);
  const columns = [
    { title: noun, order: "name", cell: nameLink },
    {
      title: "Before",
      isNumber: true,
      isExtra: true,
      cell: (row) => countLink(before, row.name, row.instances - row.instances_delta),
    },
    {
      title: "After",
      order: "instances",
      isNumber: true,
      isExtra: true,
      cell: (row) => countLink(after, row.name, row.instances),
    },
    rows[0]?.new_instances != null && {
      title: "New",
      order: "new_instances",
      isNumber: true,
      isExtra: true,
      cell: (row) => count(row.new_instances),
    },
    {
      title: things,
      order: "instances_delta",
      isNumber: true,
      cell: (row) => change(row.instances_delta, count),
    },
    { title: "Size", order: "bytes_delta", isNumber: true, cell: (row) => change(row.bytes_delta) },
  ];
  return searchableTable(
    "What changed",
    new List("classes", { order: "bytes_delta" }),
    columns,
    rows,
  );
}
