// The first page: what needs attention, all processes, the dumps, and how the daemon is set up.

import { addressOf, option } from "../base/address.js";
import { call, daemon, lock, watch } from "../base/daemon.js";
import { h } from "../base/dom.js";
import { clock, counted, printable, sentence, size } from "../base/format.js";
import { actionButton } from "../parts/actions.js";
import { dumpsSection } from "../parts/dumps.js";
import {
  button,
  joined,
  muted,
  nothing,
  pageTitle,
  section,
  warning,
  whenAnswered,
} from "../parts/layout.js";
import { List, searchField } from "../parts/lists.js";
import { PROCESS_COLUMNS, processCard } from "../parts/processes.js";
import { uploadButton } from "../parts/uploads.js";
import { waysToConnect } from "./attach.js";

const MOST_CARDS = 4;

export function overviewPage() {
  const search = option("search") ?? "";
  const urgent = new List("attention", { top: MOST_CARDS });
  const all = new List("processes", { top: 10, order: "state", descending: false });
  if (search.trim()) all.putBestMatchFirst();
  const { skip, top, order, descending } = all;
  const attention = watch("ui/attention", { search, skip: urgent.skip, top: urgent.top });
  const processes = watch("ui/processes", { search, skip, top, order, descending });
  const takesPrograms = Boolean(daemon.about.listen);
  const tools = [
    searchField("search", "Search names, pids, states", ["attention", "processes", "dumps"]),
    !daemon.isReadOnly && [
      (takesPrograms || daemon.about.archive) &&
        h("a.button", { href: addressOf(["trend"]) }, "Trend"),
      takesPrograms && h("a.button", { href: addressOf(["attach"]) }, "Attach"),
    ],
    uploadButton(),
  ];
  const noDumps = "None yet. Press Dump on a process, or drop a dump file on this page.";
  return [
    pageTitle(
      "Overview",
      takesPrograms && `${counted(daemon.about.processes, "process", "processes")} connected`,
      tools,
    ),
    fleetWarnings(daemon.about),
    takesPrograms &&
      whenAnswered(attention, (worrying) =>
        whenAnswered(processes, (listed) => [
          worrying.total > 0 && attentionSection(urgent, worrying),
          processesSection(all, listed, worrying, search),
        ]),
      ),
    dumpsSection({ search }, search ? "No dump matches." : noDumps),
    daemonSection(daemon.about),
  ];
}

function fleetWarnings({ archive, dask }) {
  return [
    archive?.error &&
      archive.waiting > 0 &&
      warning(sentence(`${waitingWords(archive)}: ${archive.error}`)),
    dask?.error && warning(sentence(`Questions wait for the cluster: ${dask.error}`)),
  ];
}

function waitingWords({ waiting, waiting_bytes: bytes }) {
  if (!waiting) return "Nothing waits for it";
  return `${counted(waiting, "dump waits", "dumps wait")} for the archive (${size(bytes)})`;
}

function attentionSection(list, { rows, total }) {
  return section("Needs attention", null, cards(rows), list.pager(rows.length, total));
}

/** A few processes are shown as cards, and many as a table. */
function processesSection(list, { rows, total }, worrying, search) {
  if (!total)
    return section(
      "Processes",
      null,
      search || daemon.isReadOnly
        ? nothing(`No process ${search ? "matches" : "is connected"}.`)
        : welcome(),
    );
  const calm = !worrying.total && muted("None here is growing, near a limit, or has died lately");
  if (total > MOST_CARDS || list.skip) {
    return section(
      "Processes",
      calm,
      list.table(PROCESS_COLUMNS, rows, total, (each) => each.id),
    );
  }
  const others = rows.filter(({ id }) => !worrying.rows.some((shown) => shown.id === id));
  return (
    others.length > 0 &&
    section(worrying.total ? "Other processes" : "Processes", calm, cards(others))
  );
}

function cards(processes) {
  return h("div.cards", {}, processes.map(processCard));
}

function welcome() {
  return h(
    "div.welcome.card",
    {},
    h("h3", {}, "Connect your first program"),
    h("p.muted", {}, "It appears here as soon as it connects, with its heap charted live."),
    waysToConnect(),
  );
}

function daemonSection(about) {
  const fact = (label, ...lines) => [h("dt", {}, label), h("dd", {}, lines)];
  const line = (...parts) => h("p", {}, parts);
  const code = (text) => h("code", {}, printable(text));
  const rule = ({ name, text }) => line(code(name), " ", printable(text));
  const attachment = (target) => {
    const state = about.awaited.includes(target) && muted("not connected; still trying ");
    return line(code(target), " ", state, detachButton(target));
  };
  const noRules = muted(
    "None, so no dump is taken unasked. See ",
    code("ddms serve --dump-above 75%"),
  );
  const free = about.free_bytes != null && muted(`${size(about.free_bytes)} free`);
  return section(
    "This daemon",
    button("quiet", "Lock this browser", lock, { title: "Forget the token" }),
    h(
      "dl.facts.card",
      {},
      about.listen && [
        fact("Rules", about.rules.length ? about.rules.map(rule) : noRules),
        fact(
          "Attaches to",
          about.attached.length ? about.attached.map(attachment) : muted("Nothing"),
        ),
        about.watch.length > 0 &&
          fact(
            "Watches",
            about.watch.map((folder) => line(code(folder))),
          ),
        fact("Retention", about.retention ?? muted("Off: nothing is deleted")),
        fact("Agents dial", code(about.listen)),
      ],
      about.archive &&
        fact("Archive", joined([code(about.archive.url), waitingWords(about.archive)])),
      about.dask && fact("Dask", code(about.dask.address)),
      fact(
        "Folder",
        joined([
          code(about.data_dir),
          free,
          !about.listen && !about.archive && muted("deleted when ddms ui ends"),
        ]),
      ),
      fact("Running", `Version ${about.version}, pid ${about.pid}, since ${clock(about.time)}`),
    ),
  );
}

function detachButton(target) {
  const work = () => call("POST", "detach", { target });
  return actionButton({ key: `detach ${target}`, kind: "quiet", label: "Detach", work });
}
