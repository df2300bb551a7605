// Which holders grow across hosts, from build to build or over time.

import { addressOf, goTo, option } from "../base/address.js";
import { call, watch } from "../base/daemon.js";
import { h } from "../base/dom.js";
import { counted, printable, sentence, size } from "../base/format.js";
import { refresh } from "../base/requests.js";
import { actionButton, tell } from "../parts/actions.js";
import {
  change,
  joined,
  muted,
  nothing,
  pageTitle,
  section,
  warning,
  whenAnswered,
} from "../parts/layout.js";
import { List } from "../parts/lists.js";

const CHECK_EVERY = 300_000;
const ANALYSED_AT_A_PRESS = 50;
const FIELDS = {
  process: "Process, such as shop*",
  by: "By a label, such as build; or else over time",
  since: "Since, such as 7d",
};

export function trendPage() {
  const query = Object.fromEntries(Object.keys(FIELDS).map((name) => [name, option(name)]));
  return [
    pageTitle("Trend", "Which holders grow across hosts, by the reports of their dumps"),
    form(query),
    query.process && whenAnswered(watch("trend", query, CHECK_EVERY), found),
  ];
}

function form(query) {
  function onsubmit(event) {
    event.preventDefault();
    const given = [...new FormData(event.target)].map(([name, text]) => [name, text.trim()]);
    goTo(addressOf(["trend"], Object.fromEntries(given)));
    refresh({ allLive: true }); // the address may be the same, or have an answer from earlier
  }
  const field = ([name, label]) =>
    h("input", {
      key: name,
      name,
      value: query[name] ?? "",
      required: name === "process",
      placeholder: label,
      "aria-label": label,
    });
  const fields = Object.entries(FIELDS).map(field);
  return h("form.actions", { onsubmit }, fields, h("button.primary", {}, "Show"));
}

function found(trend) {
  const list = new List("holders", { top: 5 });
  const shown = list.pageOf(trend.holders);
  const names = trend.steps.map(({ name }) => printable(trend.by ? `${trend.by} ${name}` : name));
  const cards = shown.map((holder, index) => card(holder, list.skip + index, names));
  const needed = trend.by ? `two values of ${printable(trend.by)}` : "two dumps";
  const ifNone =
    names.length < 2
      ? `Nothing to compare: a trend needs reports of ${needed}.`
      : `No holder has grown much or steadily from ${names[0]} to ${names.at(-1)}.`;
  const steps = trend.steps.map(({ hosts }, index) => `${names[index]}: ${counted(hosts, "host")}`);
  return [
    trend.notes.map((note) => warning(sentence(note))),
    trend.unreported.length > 0 && unreported(trend.unreported),
    section(
      "Holders that grew",
      muted(joined(steps)),
      cards.length ? [cards, list.pager(cards.length, trend.holders.length)] : nothing(ifNone),
    ),
  ];
}

function unreported(ids) {
  const chosen = ids.slice(-ANALYSED_AT_A_PRESS);
  async function work() {
    for (const id of chosen) {
      await call("POST", `dumps/${id}/analyze`).catch((error) => {
        if (error.isOfTheLink) throw error;
        tell(error.message, { tone: "bad" });
      });
    }
  }
  const label = `Analyse ${counted(chosen.length, "dump")}`;
  return warning(
    `${counted(ids.length, "dump has", "dumps have")} no report, and cannot count yet. `,
    actionButton({ key: "analyse for a trend", label, busyLabel: "Analysing…", work }),
  );
}

function card(holder, number, names) {
  const hosts = new List(`hosts${number}`, { top: 5 });
  const medians = holder.medians.map((bytes, index) => `${sizeOf(bytes)} (${names[index]})`);
  return h(
    "article.finding.card",
    { key: holder.identity },
    h(
      "header",
      {},
      h("span.title", {}, h("code", {}, printable(holder.name)), " ", printable(holder.text)),
      h("span.number", {}, h("strong", {}, change(holder.bytes_delta)), muted(" in all")),
    ),
    h("p", {}, "Median of the hosts: ", medians.join(" → ")),
    hosts.table(HOST_COLUMNS, hosts.pageOf(holder.hosts), holder.hosts.length),
  );
}

function sizeOf(bytes) {
  return bytes === null ? "small" : size(bytes);
}

function dumpLink(id, bytes) {
  return h("a", { href: addressOf(["dump", id]) }, sizeOf(bytes));
}

function hostCell({ host, has_grown: hasGrown, stand_in: standIn }) {
  return joined([
    printable(host),
    standIn && muted(`new, so compared with ${printable(standIn.host)}`),
    !hasGrown && muted("no growth"),
  ]);
}

function beforeCell({ before_dump: dump, before_bytes: bytes }) {
  return dump ? dumpLink(dump, bytes) : muted("no dump");
}

function comparisonLink({ before_dump: before, after_dump: after, stand_in: standIn }) {
  const href = addressOf(["compare", before ?? standIn.dump, after], { order: "given" });
  return h("a.button.quiet.accent", { href }, "Compare");
}

const HOST_COLUMNS = [
  { title: "Host", cell: hostCell },
  { title: "Before", isNumber: true, cell: beforeCell },
  { title: "After", isNumber: true, cell: (row) => dumpLink(row.after_dump, row.after_bytes) },
  { title: "Actions", isUnnamed: true, kind: "row-actions", cell: comparisonLink },
];
