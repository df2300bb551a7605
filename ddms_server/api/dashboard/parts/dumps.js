// The list of stored dumps. The daemon searches, sorts and pages it.

import { addressOf, addressWith, option, replaceAddress } from "../base/address.js";
import { call, daemon, downloadAddress, watch } from "../base/daemon.js";
import { h } from "../base/dom.js";
import { clock, printable, sentence, shortened, size } from "../base/format.js";
import { redraw } from "../base/screen.js";
import { actionButton, confirmed } from "./actions.js";
import { badge, joined, muted, nothing, section, warning, whenAnswered } from "./layout.js";
import { List } from "./lists.js";

// The daemon says when its dumps change. This is for what others do to its folder.
const CHECK_EVERY = 10_000;
const MOST_COMPARED = 50;

/** Whether this browser can look into it. */
export function isReadable(dump) {
  const isInArchive = dump.archive === "stored" && Boolean(daemon.about.archive);
  return (dump.path != null || isInArchive) && dump.state !== "receiving" && !daemon.isReadOnly;
}

export function dumpProgress({ received_bytes: done, announced_bytes: all }) {
  return [
    h("progress", { value: all && done, max: all, "aria-label": "Received" }),
    muted(all ? `${size(done)} of ${size(all)}` : size(done)),
  ];
}

/** Why it was taken. */
export function causeOf({ rule, reason, method }) {
  if (method === "oom") return "at its OutOfMemoryError";
  const brought = { import: "imported", watch: "from a watched folder", file: "" }[method];
  return printable([rule, reason].filter(Boolean).join(": ") || (brought ?? "on request"));
}

/** `query` has a `search` or a `process`. */
export function dumpsSection(query, ifNone) {
  const list = new List("dumps", { top: 15, order: "time" });
  if (query.search?.trim()) list.putBestMatchFirst();
  const { skip, top, order, descending } = list;
  const lasts = daemon.about.receiving ? 0 : CHECK_EVERY;
  const found = watch("ui/dumps", { ...query, skip, top, order, descending }, lasts);
  const stored =
    !query.process && found.value?.stored_bytes > 0 && `${size(found.value.stored_bytes)} on disk`;
  const table = ({ rows, total }) =>
    total ? list.table(columns(query), rows, total, (dump) => dump.id) : nothing(ifNone);
  const canCompare = !daemon.isReadOnly && (found.value?.total > 1 || chosen().length > 0);
  const gap = !query.process && daemon.about.archive?.gap;
  return section(
    "Dumps",
    [stored && muted(stored), canCompare && comparing()],
    gap && warning(sentence(`Some of the archive's dumps may be left out: ${gap}`)),
    whenAnswered(found, table),
  );
}

export function downloadButton({ id }, kind = "quiet") {
  const work = async () => h("a", { href: await downloadAddress(id), download: "" }).click();
  return actionButton({ key: `download ${id}`, kind, label: "Download", work });
}

function columns({ process }) {
  return [
    !daemon.isReadOnly && { title: "Choose", isUnnamed: true, kind: "tick", cell: tickBox },
    { title: "Time", order: "time", kind: "when", cell: timeLink },
    !process && { title: "Process", order: "process", cell: whose },
    !process && {
      title: "Pid",
      order: "pid",
      isNumber: true,
      isExtra: true,
      cell: (dump) => dump.pid ?? "–",
    },
    !process && {
      title: "Host",
      order: "host",
      isExtra: true,
      cell: (dump) => printable(dump.host ?? "–"),
    },
    { title: "State", order: "state", kind: "state", cell: state },
    { title: "Size", order: "size", isNumber: true, cell: (dump) => size(dump.received_bytes) },
    { title: "Actions", isUnnamed: true, kind: "row-actions", cell: actions },
  ];
}

function timeLink(dump) {
  const href = isReadable(dump) && addressOf(["dump", dump.id]);
  return h(href ? "a" : "span", { href, title: `Dump ${dump.id}` }, clock(dump.time));
}

function whose({ id, process, process_id: processId }) {
  const name = shortened(printable(process), 120);
  const href = processId && addressOf(["process", processId]);
  return [h(href ? "a.name" : "span.name", { href }, name), " ", h("code.muted", {}, id)];
}

function state(dump) {
  if (dump.state === "receiving") {
    if (daemon.link === "live") return [badge("receiving", "busy"), dumpProgress(dump)];
    return [badge("interrupted?", "warm"), muted("the daemon stopped answering while it came in")];
  }
  if (dump.error) return [badge(dump.state, "bad"), muted(printable(dump.error))];
  if (dump.flaw)
    return [
      badge(dump.format === "unknown" ? "not a dump" : "damaged", "bad"),
      muted(printable(dump.flaw)),
    ];
  if (dump.format === "unknown")
    return [badge("not a dump", "bad"), muted("it is in no known format")];
  if (dump.method === "file") return badge("not stored");
  const labels = Object.entries(dump.labels).map(([key, value]) => printable(`${key}=${value}`));
  const packed = dump.compressed_bytes && `${size(dump.compressed_bytes)} compressed`;
  return [
    badge("complete", "good"),
    dump.method === "oom" && badge("out of memory", "bad"),
    muted(joined([causeOf(dump), ...labels, dump.redacted && "redacted", packed, whereKept(dump)])),
  ];
}

export function whereKept({ archive, path, redacted }) {
  if (archive === "stored") return path ? "archived" : "in the archive only";
  if (archive === "dropped") return "no longer in the archive";
  const mayLeave = redacted || !daemon.about.redacts_all;
  return daemon.about.archive && mayLeave && "waiting for the archive";
}

function actions(dump) {
  const href = addressOf(["dump", dump.id]);
  const isStored = dump.method !== "file";
  return [
    isReadable(dump) && dump.format !== "unknown" && h("a.button.quiet.accent", { href }, "Report"),
    isReadable(dump) && isStored && downloadButton(dump),
    dump.state !== "receiving" &&
      isStored &&
      actionButton({
        key: `delete ${dump.id}`,
        kind: "quiet",
        label: "Delete",
        work: () => remove(dump),
      }),
  ];
}

/** An archived dump first loses its copy here, and only at a second asking the archive's. */
async function remove({ id, process, archive, path }) {
  const what = `dump ${id} of ${shortened(printable(process), 200)}`;
  const fromArchive = archive === "stored" && !path;
  let question = `Delete ${what}? It cannot be undone.`;
  if (fromArchive)
    question = `Delete ${what} from the archive, for every host? It cannot be undone.`;
  else if (archive === "stored")
    question = `Delete this machine's copy of ${what}? The archive keeps it.`;
  if (await confirmed(question, "Delete")) {
    await call("DELETE", `dumps/${id}`, { from_archive: fromArchive });
    choose(id, false);
  }
}

function chosen() {
  return option("chosen")?.match(/\w+/g) ?? [];
}

function choose(id, isChosen) {
  const others = chosen().filter((each) => each !== id);
  const ids = isChosen ? [...others, id].slice(-MOST_COMPARED) : others;
  replaceAddress(addressWith({ chosen: ids.join(" ") }));
  redraw();
}

function tickBox(dump) {
  return h("input", {
    type: "checkbox",
    checked: chosen().includes(dump.id),
    disabled: !isReadable(dump),
    "aria-label": `Choose ${dump.id} to compare`,
    onchange: ({ target }) => choose(dump.id, target.checked),
  });
}

function comparing() {
  const ids = chosen();
  const clear =
    ids.length > 0 && h("a.button.quiet", { href: addressWith({ chosen: null }) }, "Clear");
  if (ids.length < 2) return [muted(`Tick ${ids.length ? "one more" : "two"} to compare`), clear];
  return [
    clear,
    h("a.primary.button", { href: addressOf(["compare", ...ids]) }, `Compare ${ids.length}`),
  ];
}
