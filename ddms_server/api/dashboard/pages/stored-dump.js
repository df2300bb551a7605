// The pages of a dump that the daemon has. Its questions are the daemon's jobs.

import { addressOf, numberOption } from "../base/address.js";
import { runJob, watch } from "../base/daemon.js";
import { h } from "../base/dom.js";
import { clock, printable, sentence, size } from "../base/format.js";
import { request } from "../base/requests.js";
import { Dump } from "../dump/dump.js";
import { dumpTabs } from "../dump/tabs.js";
import { causeOf, downloadButton, dumpProgress, isReadable, whereKept } from "../parts/dumps.js";
import { failed, joined, nothing, pageTitle, warning, whenAnswered } from "../parts/layout.js";

const CHECK_EVERY = 10_000;
const KEEP_OPEN_EVERY = 30_000; // a worker closes a dump after a minute with no question

export function storedDumpPage(id, rest) {
  return whenAnswered(recordOf(id), (record) => [
    pageTitle(printable(record.process), details(record), tools(record)),
    isReadable(record) ? readable(record, rest) : unreadable(record),
  ]);
}

export function recordOf(id) {
  return watch(`dumps/${id}`, {}, CHECK_EVERY);
}

export function storedDump({ id, format }, which = 0) {
  return new Dump({
    path: ["dump", id],
    which,
    isProfile: format === "pprof",
    ask: (question, lasts) => job(question, [id], which, lasts),
    doing: () => stageOf(id),
  });
}

export function job(question, ids, which = 0, lasts = Infinity) {
  const query = { dump: ids, which: which || null };
  const stops = ["sql", "diff"].includes(question.question); // the others build what is kept
  const load = (signal) => runJob(question, query, { signal, stops });
  return request(JSON.stringify([question, query]), load, lasts);
}

/** What the daemon is doing with a dump, while a question about it waits. */
export function stageOf(id) {
  const own = watch("jobs").value?.filter(({ dumps }) => dumps.includes(id)) ?? [];
  const stage = (own.find((each) => each.stage !== "waiting") ?? own[0])?.stage ?? "reading";
  const words = stage === "waiting" ? "waiting for other questions to be answered" : stage;
  return `${words[0].toUpperCase()}${words.slice(1)}…`;
}

function readable(record, rest) {
  const dump = storedDump(record, numberOption("which"));
  const tabs = dumpTabs(dump, rest);
  if (!dump.isProfile && dump.analysis.hasValue)
    dump.ask({ question: "threads", top: 0 }, KEEP_OPEN_EVERY);
  return [record.error && warning(sentence(`This dump is ${record.state}: ${record.error}`)), tabs];
}

function unreadable(record) {
  if (record.archive === "stored")
    return failed(`only ${record.archive_url} has this dump; start the daemon with --archive`);
  if (record.state !== "receiving")
    return failed(`this dump is ${record.state}, with no file: ${record.error}`);
  return nothing(
    "It is still being received. ",
    dumpProgress(watch(`dumps/${record.id}`).value ?? record),
  );
}

function details(record) {
  const { id, time, pid, host, labels, method, path } = record;
  if (method === "file") return joined([printable(path), size(record.received_bytes)]);
  return joined([
    `Dump ${id} at ${clock(time)}`,
    size(record.received_bytes),
    pid && `pid ${pid}`,
    host && `on ${printable(host)}`,
    causeOf(record),
    record.redacted && "redacted",
    record.state === "complete" && whereKept(record),
    ...Object.entries(labels).map(([key, value]) => printable(`${key}=${value}`)),
  ]);
}

function tools(record) {
  const href = record.process_id && addressOf(["process", record.process_id]);
  const isStored = isReadable(record) && record.method !== "file";
  return [
    href && h("a.button", { href }, "Its process"),
    isStored && h("a.button", { href: addressOf(["trend"], { process: record.process }) }, "Trend"),
    isStored && downloadButton(record, "plain"),
  ];
}
