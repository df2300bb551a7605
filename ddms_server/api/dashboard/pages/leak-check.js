// "Check for leaks" on a process's page. The daemon runs the check, so it outlives the page.

import { call, daemon, watch } from "../base/daemon.js";
import { h } from "../base/dom.js";
import { clock, duration, sentence } from "../base/format.js";
import { request } from "../base/requests.js";
import { growthSections } from "../dump/growth.js";
import { actionButton } from "../parts/actions.js";
import { failed, muted, nothing, section, whenAnswered } from "../parts/layout.js";
import { storedDump } from "./stored-dump.js";

const ROUNDS = { "5s": "5 seconds", "1min": "a minute", "10min": "10 minutes" };

let chosenRound = "5s";

/** Return the button that starts a check, if the process can have one. */
export function leakCheckButton(process) {
  if (daemon.isReadOnly || !process.target) return null;
  const check = watch(routeOf(process)).value;
  return actionButton({
    key: `check ${process.id}`,
    label: "Check for leaks",
    busyLabel: "Checking…",
    isBusy: Boolean(check && !check.ended),
    work: () => call("POST", routeOf(process), { every: chosenRound }),
  });
}

/** Return the progress or the outcome of the process's latest check, if it has had one. */
export function leakCheckSection(process) {
  const check = !daemon.isReadOnly && watch(routeOf(process)).value;
  if (!check) return null;
  const when = `Began at ${clock(check.began)}, in rounds of ${duration(check.every * 1000)}`;
  const tool = check.ended ? process.target && roundChoice() : cancelButton(process, check);
  const content = check.ended ? outcome(process, check) : progress(check);
  return section("Leak check", [muted(when), tool], content);
}

function routeOf({ id }) {
  return `ui/leak-checks/${id}`;
}

/** A program with little traffic needs longer rounds. */
function roundChoice() {
  const choice = ([value, words]) =>
    h("option", { value, selected: value === chosenRound }, `Next time, rounds of ${words}`);
  const onchange = ({ target }) => (chosenRound = target.value);
  const attributes = { onchange, "aria-label": "The length of a round" };
  return h("select", attributes, Object.entries(ROUNDS).map(choice));
}

function cancelButton(process, { state }) {
  return actionButton({
    key: `cancel check ${process.id}`,
    label: "Cancel",
    busyLabel: "Cancelling…",
    isBusy: state === "cancelling",
    work: () => call("DELETE", routeOf(process)),
  });
}

function progress({ state, began, steps }) {
  const doing = state === "cancelling" ? "Ending with what it has so far" : "Checking";
  const said = state === "running" ? steps : [];
  return h(
    "div.card.padded",
    { role: "status" },
    h(
      "p.under-way",
      {},
      `${doing} · ${duration(daemon.now - began)}`,
      h("progress", { "aria-label": "Checking for leaks" }),
    ),
    h(
      "ol.steps.muted",
      {},
      said.map((step) => h("li", {}, sentence(step))),
    ),
  );
}

function outcome(process, { began, error, has_answer: hasAnswer }) {
  if (error) return failed(error);
  if (!hasAnswer) return nothing("It was cancelled before it had two dumps to compare.");
  const load = () => call("GET", `${routeOf(process)}/answer`);
  return whenAnswered(request(`leak check ${process.id} ${began}`, load), verdict);
}

/** Return the answer's sections. A check keeps its first and last dump only if something grew. */
function verdict(answer) {
  const format = answer.is_profile ? "pprof" : null;
  const [first, last] = answer.dumps.map((id) => storedDump({ id, format }));
  const link = (dump, words) => h("a", { href: dump.address() }, words);
  const kept = last && [link(first, "its first dump"), " and ", link(last, "its last dump")];
  return [
    growthSections(answer, { first, last }),
    kept && h("p.footnote", {}, "The check has kept ", kept, "."),
  ];
}
