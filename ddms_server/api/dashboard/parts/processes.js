// A process in a few words, as a card, and as a row.

import { addressOf } from "../base/address.js";
import { call, daemon } from "../base/daemon.js";
import { h } from "../base/dom.js";
import {
  clock,
  count,
  counted,
  duration,
  percent,
  printable,
  signed,
  size,
} from "../base/format.js";
import { contentWidth } from "../base/screen.js";
import { actionButton, isUnderWay, tell } from "./actions.js";
import { chart, lifeSpan, sparkline } from "./chart.js";
import { causeOf, dumpProgress, isReadable } from "./dumps.js";
import { badge, change, joined, muted } from "./layout.js";

const ENDINGS = {
  crashed: { label: "Crashed", verb: "Crashed at", tone: "bad" },
  vanished: { label: "Died", verb: "Died at", tone: "bad" },
  ended: { label: "Ended", verb: "Ended at" },
  exited: { label: "Exited", verb: "Exited at" },
  released: { label: "Let go", verb: "Let go at" },
  unwatched: { label: "Not watched", verb: "Not seen since" },
};
const WARNINGS = { "near limit": "Near its limit", growing: "Growing", silent: "Silent" };

const withdrawn = new Set(); // the targets whose dump this tab has cancelled

export function processLink({ id, name }) {
  return h("a", { href: addressOf(["process", id]), title: printable(name) }, printable(name));
}

export function processDetails({ runtime, pid, vm }) {
  return [badge(runtime), joined([pid && `pid ${pid}`, vm && printable(vm)])];
}

/** From the first sample to the last. That may be garbage, so it stands out only with a concern. */
export function changeOverLife({ first, last, concerns }) {
  const gained = first && last ? last.allocated - first.allocated : 0;
  const isWorrying = concerns.some(({ kind }) => kind === "growing" || kind === "near limit");
  return isWorrying ? change(gained) : muted(signed(gained, size));
}

export function stateBadges(process) {
  const { ending, concerns } = process;
  const warnings = concerns.filter(({ kind }) => kind in WARNINGS);
  const words = ({ kind }) => (ending ? `Was ${WARNINGS[kind].toLowerCase()}` : WARNINGS[kind]);
  const badges = warnings.map((concern) => badge(words(concern), "warm"));
  if (concerns.some(({ kind }) => kind === "rule failed")) badges.push(badge("Rule failed", "warm"));
  if (ending) {
    const { label, tone } = ENDINGS[process.shown_ending];
    return [badge(label, tone), badges];
  }
  if (daemon.link !== "live") return badge("Unknown");
  return badges.length ? badges : badge("Running", "good");
}

/** How it ended, in a sentence. */
export function endingWords(process) {
  const { time, reason, kind } = process.ending;
  const isInDoubt = kind === "vanished" && process.last;
  const doubt = isInDoubt ? ", with no word of why; it may have been killed" : "";
  const when = `${clock(time)}, ${duration(daemon.now - time)} ago`;
  return `${ENDINGS[process.shown_ending].verb} ${when}: ${printable(reason)}${doubt}.`;
}

/** What a reader should know of it now, a sentence each. */
export function remarks(process) {
  const { ending, concerns, last, limit } = process;
  const words = {
    "near limit": ({ bytes }) =>
      `It ${ending ? "held" : "holds"} ${percent(bytes, limit)} of its limit.`,
    growing: ({ since, bytes }) => `It grew by ${size(bytes)} in ${duration(last.time - since)}.`,
    silent: ({ since }) =>
      `It has not answered for ${duration(daemon.now - since)}; it may be stopped or hung.`,
    "rule failed": ({ since }) => `At ${clock(since)}, ${failureWords(process.last_failure)}.`,
  };
  const isUnsampled = !ending && !process.is_sampled;
  return [
    ending && endingWords(process),
    ...concerns.map((concern) => words[concern.kind]?.(concern)),
    ...Object.entries(process.rule_obstacles).map(([rule, why]) =>
      printable(`${rule} does not cover it: ${why}.`),
    ),
    isUnsampled &&
      `It is not sampled${last ? `; these figures are from ${clock(last.time)}` : ""}.`,
  ].filter(Boolean);
}

export function failureWords({ rule, reason }) {
  return printable(`${rule} could not dump it: ${reason}`);
}

export function processActions(process) {
  const { target, can_collect: canCollect, is_dumping: isBusy } = process;
  if (!target) return null;
  const collect = () => call("POST", "gc", { target });
  return [
    canCollect &&
      actionButton({
        key: `gc ${target}`,
        label: "Collect",
        busyLabel: "Collecting…",
        work: collect,
      }),
    actionButton({
      key: `dump ${target}`,
      kind: "primary",
      label: "Dump",
      busyLabel: "Dumping…",
      isBusy: isBusy && daemon.link === "live",
      work: () => takeDump(process),
    }),
  ];
}

async function takeDump({ target, name }) {
  withdrawn.delete(target);
  const dump = await call("POST", "dump", { target }).catch((error) => {
    if (!withdrawn.has(target)) throw new Error(`Cannot dump ${name}: ${error.message}`);
  });
  if (!dump) return;
  const link = dump.path && { href: addressOf(["dump", dump.id]), label: "Open it" };
  if (dump.error)
    tell(`The dump of ${name} is ${dump.state}: ${dump.error}`, { tone: "bad", link });
  else tell(`Dumped ${size(dump.received_bytes)} of ${name}`, { link });
}

async function cancelDump({ target, name }) {
  withdrawn.add(target);
  await call("POST", "ui/dump/cancel", { target }).catch((error) => {
    withdrawn.delete(target);
    throw error;
  });
  tell(`Cancelled the dump of ${name}`);
}

/** A runtime may be silent for a long time before the first byte. */
export function dumpUnderWay(process) {
  const { dumps, target, concerns, is_dumping: isDumping, is_dump_waiting: isWaiting } = process;
  if (daemon.link !== "live") return null;
  const receiving = dumps.find((dump) => dump.state === "receiving");
  if (!receiving && !isDumping && !isUnderWay(`dump ${target}`)) return null;
  const hasAnswered = !isWaiting && !concerns.some(({ kind }) => kind === "silent");
  const cancel = { key: `cancel dump ${target}`, label: "Cancel", work: () => cancelDump(process) };
  const preparing = [
    h("progress", { "aria-label": "Dumping" }),
    muted(hasAnswered ? "The program is preparing its dump…" : "Waiting for it to answer…"),
    isWaiting && actionButton(cancel),
  ];
  return h("p.under-way", { role: "status" }, receiving ? dumpProgress(receiving) : preparing);
}

export function processCard(process) {
  const { ending, concerns } = process;
  const isStale =
    ending || daemon.link !== "live" || concerns.some(({ kind }) => kind === "silent");
  const who = h(
    "div.who",
    {},
    h("h3", {}, processLink(process)),
    h("p.muted", {}, processDetails(process)),
  );
  const width = contentWidth() > 900 ? contentWidth() / 2 - 70 : contentWidth() - 70;
  return h(
    isStale ? "article.process.card.stale" : "article.process.card",
    { key: process.id, "aria-label": printable(process.name) },
    h("header", {}, who, h("div.actions", {}, processActions(process))),
    h("div.level", {}, headline(process), h("span.states", {}, stateBadges(process))),
    chart(process, lifeSpan(process, daemon.now), { height: 130, width }),
    h(
      "footer",
      {},
      dumpUnderWay(process),
      remarks(process).map((text) => h("p.remark", {}, text)),
      lastDump(process),
      endedNamesakes(process),
    ),
  );
}

function endedNamesakes({ namesakes, kin_name: name }) {
  const { before = 0, after = 0 } = namesakes ?? {};
  if (!before && !after) return null;
  const when = before ? `before it${after ? `, and ${count(after)} after` : ""}` : "after it";
  const words = `${counted(before || after, "other")} of this name ended ${when}`;
  return h("p.others", {}, h("a", { href: addressOf([], { search: name }) }, words));
}

function headline(process) {
  const { last, peak, limit } = process;
  if (!last) return muted("No samples");
  const hasFallen = peak.allocated > 1.2 * last.allocated;
  return [
    h("strong", {}, size(last.allocated)),
    changeOverLife(process),
    limit && muted(`${percent(last.allocated, limit)} of ${size(limit)}`),
    hasFallen && muted(`peak ${size(peak.allocated)}`),
  ];
}

function lastDump({ dumps, firings }) {
  const [dump, firing] = [dumps.find(isReadable), firings.at(-1)];
  const fired = ({ rule, reason }) => printable(rule ? `${rule} fired: ${reason}` : reason);
  const wasNotDumped = firing && !dumps.some(({ time }) => Date.parse(time) >= firing.time);
  const why = dump?.reason && (dump.method === "oom" ? causeOf(dump) : fired(dump));
  const link =
    dump && h("a", { href: addressOf(["dump", dump.id]) }, `Dump at ${clock(dump.time)}`);
  return [
    wasNotDumped && h("p.fired", {}, `At ${clock(firing.time)}, ${fired(firing)}`),
    dump && h("p.last-dump", {}, joined([link, dump.error && dump.state, why])),
  ];
}

export const PROCESS_COLUMNS = [
  {
    title: "Process",
    order: "name",
    cell: (each) => [processLink(each), " ", muted(each.runtime)],
  },
  { title: "Pid", order: "pid", isNumber: true, isExtra: true, cell: (each) => each.pid ?? "–" },
  {
    title: "State",
    order: "state",
    cell: (each) => [stateBadges(each), each.ending && muted(clock(each.ending.time))],
  },
  { title: "Life", isExtra: true, cell: (each) => sparkline(each, lifeSpan(each, daemon.now)) },
  { title: "Heap", order: "allocated", isNumber: true, cell: (each) => size(each.last?.allocated) },
  {
    title: "Change",
    order: "change",
    isNumber: true,
    isExtra: true,
    cell: changeOverLife,
  },
  {
    title: "Peak",
    order: "peak",
    isNumber: true,
    isExtra: true,
    cell: (each) => size(each.peak?.allocated),
  },
  { title: "Dumps", isNumber: true, isExtra: true, cell: (each) => each.dump_count || "–" },
];
