// One process's heap over time, upon its whole `memory` if that is given. Each of its samples is
// [time, size, allocated].
//
// Places across are percentages, so nothing has to be measured.

import { addressOf } from "../base/address.js";
import { h, svg } from "../base/dom.js";
import { clock, printable, size } from "../base/format.js";
import { isReadable } from "./dumps.js";
import { bands, hasHeapLimit, killingLimit, totalOf } from "./memory-stack.js";

const MINUTE = 60_000;
const [HOUR, DAY] = [60 * MINUTE, 1440 * MINUTE];
const STEPS = [
  ...[1, 2, 5, 15, 30].map((seconds) => seconds * 1000),
  ...[1, 2, 5, 15, 30].map((minutes) => minutes * MINUTE),
  ...[1, 2, 6, 12].map((hours) => hours * HOUR),
  ...[1, 2, 7, 30, 180].map((days) => days * DAY),
];
const ROOM_FOR_MARKS = 16;
const SHORTEST_LIFE = 4000;
const FARTHEST_LIMIT = 4; // times the highest figure; one above that would flatten the curves

/** The times between which all that is known of a process lies, with a little room at the end. */
export function lifeSpan(process, now) {
  const dumpTimes = process.dumps.map((dump) => Date.parse(dump.time));
  const from = Math.min(process.began, process.first?.time ?? Infinity);
  const end = Math.max(process.ending?.time ?? now, process.last?.time ?? 0, ...dumpTimes);
  return { from, to: from + Math.max(end - from, SHORTEST_LIFE) * 1.015 };
}

/** `width` is a rough one, for the number of labels. `extra(scale)` may draw more on top. */
export function chart(process, { from, to }, { height, width, extra = () => null }) {
  const isShown = (time) => time >= from && time <= to;
  const { memory, last, ending } = process;
  const highest = highestOf(process, isShown);
  const limits = nearLimits(process, highest);
  const ceiling = roundedUp(Math.max(highest.whole * 1.04, ...limits.map(({ bytes }) => bytes)));
  const across = (time) => (100 * (time - from)) / (to - from);
  const scale = {
    height,
    across,
    x: (time) => `${Math.min(Math.max(across(time), 0), 100)}%`,
    y: (bytes) => height - (bytes / ceiling) * (height - ROOM_FOR_MARKS),
  };
  const { x, y } = scale;
  const level = (kind, bytes) => svg(`line.${kind}`, { x2: "100%", y1: y(bytes), y2: y(bytes) });
  const plot = svg(
    "svg",
    { width: "100%", height },
    [0, ceiling / 2, ceiling].map((bytes) => [
      level("grid", bytes),
      svg("text.amount", { x: -8, y: y(bytes) + 4 }, size(bytes).replace(".0", "")),
    ]),
    timeLabels(from, to, width).map(([time, text]) =>
      svg("text.time", { x: x(time), y: height + 17 }, text),
    ),
    memory && bands(memory, process.gaps, scale),
    limits.map(({ bytes, label, isOfHeap }, index) =>
      svg(
        memory && isOfHeap ? "g.of-heap" : "g",
        {},
        level("limit", bytes),
        memory && limitLabel(label, y(bytes), index),
      ),
    ),
    process.gaps
      .filter((gap) => gap.end >= from && gap.start <= to)
      .map((gap) => gapMark(gap, scale)),
    curves(process, scale, { withSize: !memory }),
    process.collections
      .filter(isShown)
      .map((time) => svg("line.gc", { x1: x(time), x2: x(time), y1: height - 6, y2: height })),
    last &&
      isShown(last.time) &&
      svg("circle.dot", { cx: x(last.time), cy: y(last.allocated), r: 3.5 }),
    ending && isShown(ending.time) && endMark(ending, scale),
    process.dumps
      .filter((dump) => isShown(Date.parse(dump.time)))
      .map((dump) => dumpMark(dump, scale)),
    extra(scale),
  );
  return h("div.chart", {}, plot);
}

/** A chart with no labels, for a row of a table. */
export function sparkline(process, { from, to }) {
  const highest = Math.max(1, process.peak?.allocated ?? 0);
  const scale = {
    height: 24,
    across: (time) => (100 * (time - from)) / (to - from),
    y: (bytes) => 24 - (22 * bytes) / highest,
  };
  const attributes = { width: 120, height: 24, "aria-hidden": "true" };
  return svg("svg.sparkline", attributes, curves(process, scale, { withSize: false }));
}

export function legend({ memory }) {
  const keys = {
    allocated: "allocated",
    ...(!memory && { size: "size" }),
    limit: "limit",
    gc: "collection",
    mark: "dump",
    gap: "not watched",
    death: "death",
  };
  const key = ([kind, text]) => h(`span.key.${kind}`, {}, text);
  return h("div.legend.muted", {}, Object.entries(keys).map(key));
}

/** Return the highest figure that is drawn at the times shown, of the `heap` and of the `whole`. */
function highestOf({ samples, memory }, isShown) {
  const inView = (rows) => {
    const shown = rows.filter(([time]) => isShown(time));
    return shown.length > 1 ? shown : rows;
  };
  const topOf = ([, size, allocated]) => (memory ? allocated : Math.max(size, allocated));
  const heap = Math.max(1024, ...inView(samples).map(topOf));
  return { heap, whole: Math.max(heap, ...inView(memory?.rows ?? []).map(totalOf)) };
}

/** Return the limits of the whole process and of its heap, each if what it limits comes near it. */
function nearLimits(process, highest) {
  const ofProcess = process.memory && killingLimit(process.memory);
  const ofHeap = hasHeapLimit(process) && {
    bytes: process.limit,
    label: "limit of the heap alone",
    isOfHeap: true,
  };
  const isNear = (limit, reached) => limit && limit.bytes < reached * FARTHEST_LIMIT;
  return [
    isNear(ofProcess, highest.whole) && ofProcess,
    isNear(ofHeap, highest.heap) && ofHeap,
  ].filter(Boolean);
}

/** Return a limit's label. The second is at the other side, since two lines may be close. */
function limitLabel(label, lineY, index) {
  const place = index ? { x: "99%", "text-anchor": "end" } : { x: "1%" };
  return svg("text.limit-label", { ...place, y: lineY + 13 }, label);
}

/** The line is broken wherever the process was not watched. */
function curves({ samples, gaps }, { height, across, y }, { withSize = true } = {}) {
  const runs = Map.groupBy(samples, ([time]) => gaps.findLastIndex((gap) => gap.end <= time));
  const point = (time, bytes) => `${across(time).toFixed(3)},${y(bytes).toFixed(1)}`;
  let [areas, allocated, sizes] = ["", "", ""];
  for (const run of runs.values()) {
    const line = run.map(([time, , bytes]) => point(time, bytes)).join(" ");
    const known = run.filter(([, bytes]) => bytes >= 0);
    areas += `M${point(run[0][0], 0)} ${line} ${point(run.at(-1)[0], 0)}z`;
    allocated += `M${line}h0`;
    if (known.length) sizes += `M${known.map(([time, bytes]) => point(time, bytes)).join(" ")}`;
  }
  return svg(
    "svg.curves",
    { viewBox: `0 0 100 ${height}`, preserveAspectRatio: "none" },
    svg("path.area", { d: areas }),
    withSize && svg("path.size", { d: sizes }),
    svg("path.allocated", { d: allocated }),
  );
}

function gapMark({ start, end, reason }, { x, height }) {
  const width = `${parseFloat(x(end)) - parseFloat(x(start)) + 0.2}%`;
  const title = svg(
    "title",
    {},
    `Not watched from ${clock(start)} to ${clock(end)}: ${printable(reason)}`,
  );
  return svg(
    "rect.gap",
    { x: x(start), width, y: ROOM_FOR_MARKS, height: height - ROOM_FOR_MARKS },
    title,
  );
}

function endMark({ time, reason, kind }, { x, height }) {
  const hasDied = kind === "crashed" || kind === "vanished";
  return svg(
    hasDied ? "svg.end.died" : "svg.end",
    { x: x(time) },
    svg("title", {}, `${clock(time)}: ${printable(reason)}`),
    svg("line", { y1: 30, y2: height }),
    svg("path", { d: hasDied ? "M-4 19l8 8m0-8l-8 8" : "M-3 20h6v6h-6z" }),
  );
}

function dumpMark(dump, { x, height }) {
  const about = `Dump at ${clock(dump.time)}${dump.reason ? `: ${printable(dump.reason)}` : ""}`;
  const href = isReadable(dump) && addressOf(["dump", dump.id]);
  // The keyboard reaches a dump through its row in the list.
  const diamond = svg(
    "a",
    { href, tabindex: -1 },
    svg("title", {}, about),
    svg("path", { d: "M0 1l6 6-6 6-6-6z" }),
  );
  return svg(
    "svg.mark",
    { key: dump.id, x: x(Date.parse(dump.time)) },
    svg("line", { y1: 8, y2: height }),
    diamond,
  );
}

function roundedUp(bytes) {
  const power = 2 ** Math.floor(Math.log2(bytes));
  return power * [1, 1.25, 1.5, 2].find((factor) => factor * power >= bytes);
}

/** Round times of the local clock, about a hundred pixels apart. */
function timeLabels(from, to, width) {
  const perPixel = (to - from) / width;
  const step = STEPS.find((each) => each / perPixel > 100) ?? STEPS.at(-1);
  const zone = new Date(to).getTimezoneOffset() * MINUTE;
  const style = { seconds: step < MINUTE, day: to - from > DAY };
  const labels = [];
  for (
    let time = Math.ceil((from - zone) / step) * step + zone;
    time < to - 25 * perPixel;
    time += step
  ) {
    labels.push([time, clock(time, style)]);
  }
  return labels;
}
