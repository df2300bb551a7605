// Classes, objects and paths, each as a link.

import { h } from "../base/dom.js";
import { count, printable, shortened, size } from "../base/format.js";
import { badge, muted } from "../parts/layout.js";

const LONGEST_TEXT = 160;

export function code(text) {
  return h("code", {}, printable(text));
}

/** `titles` are the `part_titles` of an answer that has its own. */
export function classLink(dump, name, titles) {
  return h("a", { href: dump.classAddress(name) }, code(dump.titleOf(name, titles)));
}

export function objectLink(dump, id, label) {
  return h("a", { href: dump.objectAddress(id), title: id }, code(label));
}

/** An object, or a value with no id, as an answer describes it. */
export function itemLink(dump, item) {
  if (!item) return muted(code("null"));
  const { id, text, text_role: role, length, weak } = item;
  const name = item.title ?? item.class;
  if (!id) return code(text ?? name);
  const isString = role === "string";
  const cut = text != null && shortened(text, LONGEST_TEXT);
  return [
    objectLink(dump, id, isString ? `"${cut}"` : name),
    !isString && length != null && muted(` of ${count(length)}`),
    !isString && role && [" ", h("code.text", {}, printable(cut))],
    " ",
    h("code.id", {}, id),
    weak && [" ", badge("weak")],
  ];
}

export function retainedSize(item) {
  if (!item?.id) return null;
  return item.reachable ? size(item.retained_bytes) : muted("not held");
}

export function pathList(dump, path) {
  function step({ via, class: name, title = name, id, count: run, is_field: isField }, index) {
    const how = index === 0 ? `root: ${via}` : isField ? `.${via}` : via;
    const repeats = run > 1 && muted(`${count(run)} in a row`);
    return h("li", {}, h("code.via", {}, printable(how)), objectLink(dump, id, title), repeats);
  }
  return h("ol.path", {}, path.map(step));
}

/** A profile's stack: the user's own frame, what that calls, and then its callers. */
export function stackList(dump, stack) {
  function line({ function: name, title, place, folded }, index) {
    const link = h("a", { href: dump.classAddress(name) }, code(title));
    if (!folded) return h("li", {}, link, muted(printable(place)));
    const more = folded > 1 && muted(`and ${count(folded - 1)} more`);
    return h("li", {}, muted(index ? "…" : "allocates through"), link, more);
  }
  const lines = stack.map(line);
  if (stack[0].folded) lines.splice(0, 2, lines[1], lines[0]);
  return h("ol.path", {}, lines);
}

/** Every frame of a profile's path, the innermost first. */
export function frameList(dump, path) {
  const frame = ({ class: name, via }) => h("li", {}, classLink(dump, name), muted(printable(via)));
  return h("ol.path", {}, path.toReversed().map(frame));
}
