// Reaching a program that is already running, and starting one under the daemon.

import { addressOf, currentPath, goTo } from "../base/address.js";
import { call, daemon, watch } from "../base/daemon.js";
import { h } from "../base/dom.js";
import { printable } from "../base/format.js";
import { act, actionButton, isUnderWay, tell } from "../parts/actions.js";
import { pageTitle, section, whenAnswered } from "../parts/layout.js";
import { List, searchableTable } from "../parts/lists.js";

const LOOK_EVERY = 10_000;
const KINDS = {
  jdwp: "A JVM's JDWP port",
  inspect: "A Node or Chrome inspector",
  adb: "An Android app, through adb",
};

export function attachPage() {
  const programs = watch("ui/local-programs", {}, LOOK_EVERY);
  return [
    pageTitle(
      "Attach",
      "The daemon samples a program for as long as it is attached, and can dump it.",
    ),
    form(),
    whenAnswered(
      programs,
      (found) => found.length > 0 && localPrograms(found),
      () => "Looking for programs…",
    ),
    section(
      "From a terminal on the daemon's machine",
      null,
      h("div.card.padded", {}, waysToConnect()),
    ),
  ];
}

export function waysToConnect() {
  const command = (name, rest) =>
    ["ddms", name, daemon.about.options, rest].filter(Boolean).join(" ");
  const way = (title, ...lines) => h("div", {}, h("h4", {}, title), h("pre", {}, lines.join("\n")));
  const byPort = command("attach", "jdwp:127.0.0.1:5005");
  const onLinux = daemon.about.reaches_pids;
  return h(
    "div.ways",
    {},
    way(
      "Start a Python, Java or Node program",
      command("run", "app.py"),
      command("run", "java -jar app.jar"),
    ),
    onLinux
      ? way(
          "Reach one that is running, by its pid or its debugger's port",
          command("attach", "pid:4211"),
          byPort,
        )
      : way("Reach one that is running, by its debugger's port", byPort),
    way("A debuggable Android app", command("attach", "adb:com.example.app")),
    onLinux && way("C, C++ or Rust, on Linux", command("native", "-- ./program")),
  );
}

function form() {
  function onsubmit(event) {
    event.preventDefault();
    const { kind, place } = Object.fromEntries(new FormData(event.target));
    const isWhole = /^(pid|jdwp|inspect|adb):/.test(place.trim());
    act("attach", () => attach(isWhole ? place.trim() : `${kind}:${place.trim()}`));
  }
  function oninput({ target }) {
    const { kind } = target.form.elements;
    if (kind.value === "pid" && /:\d+$/.test(target.value)) kind.value = "jdwp";
  }
  const byPid = daemon.about.reaches_pids && { pid: "A pid on the daemon's machine" };
  const kinds = Object.entries({ ...byPid, ...KINDS });
  const isOff = isUnderWay("attach") || daemon.link !== "live";
  return h(
    "form.attach.card.padded.actions",
    { onsubmit },
    h(
      "select",
      { name: "kind", "aria-label": "What to attach to" },
      kinds.map(([value, text]) => h("option", { value }, text)),
    ),
    h("input", {
      name: "place",
      type: "text",
      required: true,
      oninput,
      "aria-label": "Pid or address",
      placeholder: `${byPid ? "4211, " : ""}127.0.0.1:5005 or com.example.app`,
    }),
    h(
      "button.primary",
      { "aria-disabled": isOff && "true" },
      isUnderWay("attach") ? "Attaching…" : "Attach",
    ),
  );
}

function localPrograms(programs) {
  function action({ pid, id }) {
    const target = `pid:${pid}`;
    if (id) return h("a.button.quiet", { href: addressOf(["process", id]) }, "Connected");
    return actionButton({
      key: target,
      kind: "quiet.accent",
      label: "Attach",
      busyLabel: "Attaching…",
      work: () => attach(target),
    });
  }
  const program = ({ name, command }) => [
    h("span.name", {}, printable(name)),
    h("div.muted", {}, h("code", {}, printable(command))),
  ];
  const columns = [
    { title: "Program", order: "name", cell: program },
    { title: "Runtime", order: "runtime", isExtra: true, cell: ({ runtime }) => runtime },
    { title: "Pid", order: "pid", isNumber: true, cell: ({ pid }) => pid },
    { title: "Actions", isUnnamed: true, kind: "row-actions", cell: action },
  ];
  const list = new List("programs", { top: 10, order: "pid" });
  const textsOf = ({ name, pid, runtime, command }) => [name, String(pid), runtime, command];
  const search = { textsOf, searchedFrom: 1 };
  return searchableTable("Running on the daemon's machine", list, columns, programs, search);
}

async function attach(target) {
  const process = await call("POST", "attach", { target }).catch((error) => {
    throw new Error(`Cannot attach to ${target}: ${error.message}`);
  });
  const href = addressOf(["process", process.id]);
  if (currentPath()[0] === "attach") goTo(href);
  else tell(`Attached to ${process.name}`, { link: { href, label: "Show it" } });
}
