// The threads, and the stack of the one that is chosen.

import { addressWith, numberOption, option } from "../base/address.js";
import { h } from "../base/dom.js";
import { count, printable, size } from "../base/format.js";
import { badge, muted, nothing, section, sizeWithBar } from "../parts/layout.js";
import { List } from "../parts/lists.js";
import { placeText } from "./lines.js";
import { code, itemLink } from "./links.js";

const MOST_LOCALS = 8;

export function threadsPage(dump) {
  const list = new List("threads", { top: 10 });
  const grouped = !option("each");
  const asked = dump.ask({ question: "threads", grouped, skip: list.skip, top: list.top });
  return dump.show(asked, (threads, { total }) => {
    if (!total) return nothing("This dump records no threads.");
    const chosen = threads[numberOption("thread") - list.skip] ?? threads[0];
    const numberOf = (thread) => list.skip + threads.indexOf(thread);
    const whole = dump.analysis.value?.value.reachable_bytes ?? 0;
    function name(thread) {
      const href = addressWith({ thread: numberOf(thread) });
      const link = h(
        "a",
        { href, "aria-current": thread === chosen && "true" },
        printable(thread.name) || "(unnamed)",
      );
      const alike = thread.group && badge(`${count(thread.group.count)} threads`);
      return [link, " ", alike, thread.out_of_memory && badge("threw OutOfMemoryError", "bad")];
    }
    const columns = [
      { title: "Thread", cell: name },
      { title: "At", isExtra: true, cell: ({ frames }) => muted(code(frames[0]?.function ?? "")) },
      {
        title: "Retained",
        isNumber: true,
        cell: (thread) => sizeWithBar((thread.group ?? thread).retained_bytes, whole),
      },
    ];
    const regroup = h(
      "a.button.quiet",
      { href: dump.address(["threads"], { each: grouped }) },
      grouped ? "List each thread" : "Group by stack",
    );
    return [
      section("Threads", regroup, list.table(columns, threads, total)),
      chosen && stackSection(dump, chosen, numberOf(chosen)),
    ];
  });
}

/** Each thread has its own page of frames in the address, which another may be too short for. */
function stackSection(dump, { id, name, frames, group }, number) {
  const list = new List(`stack ${number + 1}`, { top: 50 });
  const shown = list.pageOf(frames);
  const own = id && h("a", { href: dump.objectAddress(id) }, "Show the thread's object");
  const items = shown.map((frame, index) =>
    frameItem(dump, frame, `${number + 1}.${list.skip + index + 1}`),
  );
  const stack = h(
    "div.list.card",
    {},
    h("ol.stack", {}, items),
    list.pager(shown.length, frames.length),
  );
  return section(
    `The stack of ${printable(name)}`,
    own,
    frames.length ? stack : nothing("It has no frames."),
    group && h("p.footnote", {}, othersInWords(group)),
  );
}

function othersInWords({ count: all, other_names: names }) {
  const unnamed = all - 1 - names.length;
  const rest = unnamed ? ` and ${count(unnamed)} more` : "";
  const others = names.map(printable).join(", ");
  return `Also the stack of ${others}${rest}. The locals are those of the largest thread.`;
}

function frameItem(dump, { function: name, file, line, place, locals }, key) {
  const where = placeText({ file, line, ...place, function: null });
  const shown = option("frame") === key ? locals : locals.slice(0, MOST_LOCALS);
  const local = (each) =>
    h(
      "p.local",
      {},
      h("span.number.muted", {}, size(each.held_bytes)),
      h("span", {}, each.name && code(`${each.name} = `), itemLink(dump, each)),
    );
  const rest = locals.length - shown.length;
  const more =
    rest > 0 &&
    h("p.local", {}, h("a", { href: addressWith({ frame: key }) }, `${rest} smaller locals`));
  return h("li", {}, h("p", {}, code(name), " ", muted(where)), shown.map(local), more);
}
