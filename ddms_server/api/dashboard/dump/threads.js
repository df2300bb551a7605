// The threads, and the stack of the one that is chosen.

import { addressWith, numberOption, option } from "../base/address.js";
import { h } from "../base/dom.js";
import { printable, size } from "../base/format.js";
import { badge, muted, nothing, section, sizeWithBar } from "../parts/layout.js";
import { List } from "../parts/lists.js";
import { code, itemLink } from "./links.js";

const MOST_LOCALS = 8;

export function threadsPage(dump) {
  const list = new List("threads", { top: 10 });
  const asked = dump.ask({ question: "threads", skip: list.skip, top: list.top });
  return dump.show(asked, (threads, { total }) => {
    if (!total) return nothing("This dump records no threads.");
    const chosen = threads[numberOption("thread") - list.skip] ?? threads[0];
    const whole = dump.analysis.value?.value.reachable_bytes ?? 0;
    function name(thread) {
      const href = addressWith({
        thread: list.skip + threads.indexOf(thread),
        "frames.skip": 0,
        frame: 0,
      });
      const link = h(
        "a",
        { href, "aria-current": thread === chosen && "true" },
        printable(thread.name) || "(unnamed)",
      );
      return [link, " ", thread.out_of_memory && badge("threw OutOfMemoryError", "bad")];
    }
    const columns = [
      { title: "Thread", cell: name },
      { title: "At", isExtra: true, cell: ({ frames }) => muted(code(frames[0]?.function ?? "")) },
      {
        title: "Retained",
        isNumber: true,
        cell: (thread) => sizeWithBar(thread.retained_bytes, whole),
      },
    ];
    return [
      section("Threads", null, list.table(columns, threads, total)),
      chosen && stackSection(dump, chosen),
    ];
  });
}

function stackSection(dump, { id, name, frames }) {
  const list = new List("frames", { top: 50 });
  const shown = list.pageOf(frames);
  const own = id && h("a", { href: dump.objectAddress(id) }, "Show the thread's object");
  const items = shown.map((frame, index) => frameItem(dump, frame, list.skip + index + 1));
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
  );
}

function frameItem(dump, { function: name, file, line, locals }, number) {
  const place = [file, line].filter(Boolean).join(":");
  const shown = option("frame") === String(number) ? locals : locals.slice(0, MOST_LOCALS);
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
    h("p.local", {}, h("a", { href: addressWith({ frame: number }) }, `${rest} smaller locals`));
  return h("li", {}, h("p", {}, code(name), " ", muted(printable(place))), shown.map(local), more);
}
