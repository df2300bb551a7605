// One process: its whole life, what happened in it, and its dumps.

import { addressOf, numberOption } from "../base/address.js";
import { call, daemon, watch } from "../base/daemon.js";
import { h } from "../base/dom.js";
import { clock, count, duration, percent, printable, size } from "../base/format.js";
import { request } from "../base/requests.js";
import { lifeSpan } from "../parts/chart.js";
import { causeOf, dumpsSection, isReadable } from "../parts/dumps.js";
import { figures, joined, pageTitle, section, warning, whenAnswered } from "../parts/layout.js";
import { List } from "../parts/lists.js";
import { hasHeapLimit, limitWords, totalOf } from "../parts/memory-stack.js";
import {
  dumpUnderWay,
  endingWords,
  failureWords,
  changeOverLife,
  processActions,
  processDetails,
  remarks,
  stateBadges,
} from "../parts/processes.js";
import { chosenSpan, zoomingChart, zoomTools } from "../parts/zooming-chart.js";
import { leakCheckButton, leakCheckSection } from "./leak-check.js";

const DETAIL_LASTS = 2000;
const MOST_COMPARED = 5; // three dumps give a verdict, and each more takes as long to read
// Times what is allocated. A Python's samples are already of the whole process, read a moment apart.
const LEAST_WHOLE = 1.05;

export function processPage(id) {
  const found = watch(`ui/processes/${id}`);
  const dumps = dumpsSection({ process: id }, "It has no dumps.");
  if (found.error?.code === "not_found") {
    return [pageTitle("A process", "Its history is no longer kept."), dumps];
  }
  return [whenAnswered(found, about), dumps, found.hasValue && eventsSection(found.value)];
}

function about(process) {
  const details = [
    stateBadges(process),
    joined([processDetails(process), printable(process.address)]),
  ];
  const isWorrying = process.concerns.length > 0;
  const said = remarks(process).join(" ");
  const tools = [comparisonLink(process), leakCheckButton(process), processActions(process)];
  return [
    pageTitle(printable(process.name), details, tools),
    said && (isWorrying ? warning(said) : h("p.note.card", {}, said)),
    dumpUnderWay(process),
    process.last && headlineFigures(process),
    leakCheckSection(process),
    chartSection(process),
  ];
}

function headlineFigures(process) {
  const { last, first, peak, limit, objects, memory, ending } = process;
  const whole = memory ? totalOf(memory.rows.at(-1)) : 0;
  const whose = memory && hasHeapLimit(process) ? "its heap's" : "its";
  return figures([
    [ending ? "Last sample" : "Now", size(last.allocated)],
    ["At first", size(first.allocated)],
    ["Change", changeOverLife(process)],
    [`Peak, at ${clock(peak.time)}`, size(peak.allocated)],
    limit && [`Of ${whose} limit, ${size(limit)}`, percent(last.allocated, limit)],
    whole > last.allocated * LEAST_WHOLE && ["The whole process", size(whole)],
    objects != null && ["Objects", count(objects)],
    ["Known for", duration((ending?.time ?? daemon.now) - process.began)],
  ]);
}

function comparisonLink({ dumps }) {
  const whole = dumps.filter((dump) => isReadable(dump) && dump.state === "complete");
  if (whole.length < 2) return null;
  const ids = whole.slice(0, MOST_COMPARED).map(({ id }) => id);
  const href = addressOf(["compare", ...ids.toReversed()]);
  return h("a.button", { href }, `Compare its last ${ids.length} dumps`);
}

/** A zoom is drawn from the life's outline at once, and again when its finer samples have come. */
function chartSection(process) {
  const life = lifeSpan(process, daemon.now);
  const span = chosenSpan(life);
  const detail = span && detailOf(process, span).value;
  const { samples, collections, coarse_until: coarseUntil } = detail ?? process;
  const lost =
    coarseUntil &&
    `Before ${clock(coarseUntil)} only the highs and lows are kept: the timeline has overwritten the other samples.`;
  const unmarked = process.dump_count - process.dumps.length;
  return section(
    process.memory ? "Memory" : "Heap",
    zoomTools(span ?? life, life),
    zoomingChart({ ...process, samples, collections }, span ?? life, life),
    process.memory && h("p.footnote", {}, limitWords(process.memory, Boolean(process.ending))),
    lost && h("p.footnote", {}, lost),
    unmarked > 0 && h("p.footnote", {}, `The ${count(unmarked)} oldest dumps are not marked.`),
  );
}

function detailOf({ id, ending }, { from, to }) {
  const load = () => call("GET", `ui/processes/${id}`, { since: from, until: to });
  const last = numberOption("last");
  const canChange = !ending && (last || to > daemon.now - DETAIL_LASTS);
  return request(
    `detail ${id} ${last || `${from} ${to}`}`,
    load,
    canChange ? DETAIL_LASTS : Infinity,
  );
}

function eventsSection(process) {
  const list = new List("events", { top: 10, order: "time" });
  const events = eventsOf(process);
  const columns = [
    { title: "Time", order: "time", kind: "when", cell: ({ time }) => clock(time) },
    { title: "Event", cell: ({ words }) => words },
  ];
  return section("What happened", null, list.table(columns, list.pageOf(events), events.length));
}

function eventsOf(process) {
  const { began, gaps, firings, failures, dumps, ending } = process;
  const dumpLink = (dump) =>
    h("a", { href: isReadable(dump) && addressOf(["dump", dump.id]) }, `Dump ${dump.id}`);
  return [
    { time: began, words: "First seen" },
    ...gaps.map(({ start, end, reason }) => ({
      time: start,
      words: `Not watched for ${duration(end - start)}, though it ran on: ${printable(reason)}`,
    })),
    ...firings.map(({ time, rule, reason }) => ({
      time,
      words: printable(`${rule} fired: ${reason}`),
    })),
    ...failures.map((failure) => ({ time: failure.time, words: failureWords(failure) })),
    ...dumps.map((dump) => ({
      time: Date.parse(dump.time),
      words: joined([dumpLink(dump), size(dump.received_bytes), causeOf(dump)]),
    })),
    ...(ending ? [{ time: ending.time, words: endingWords(process) }] : []),
  ];
}
