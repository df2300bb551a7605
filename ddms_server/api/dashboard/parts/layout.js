// The small pieces that every page is made of.

import { h } from "../base/dom.js";
import { sentence, signed, size } from "../base/format.js";
import { retry } from "../base/requests.js";

export function pageTitle(title, details, tools) {
  const names = h("div.names", {}, h("h1", {}, title), h("p.muted", {}, details));
  return h("div.page-title", {}, names, h("div.actions", {}, tools));
}

export function section(title, tools, ...children) {
  const heading = h("div.heading", {}, h("h2", {}, title), h("div.actions", {}, tools));
  return h("section", { key: title, "aria-label": title, tabindex: -1 }, heading, children);
}

/** Each of `pairs` is a label and a value, or false. */
export function figures(pairs) {
  const figure = ([label, value]) => h("div", {}, h("dt", {}, label), h("dd", {}, value));
  return h("dl.figures.card", {}, pairs.filter(Boolean).map(figure));
}

export function badge(text, tone = "plain") {
  return h(`span.badge.${tone}`, {}, text);
}

export function muted(...children) {
  return h("span.muted", {}, children);
}

export function warning(...children) {
  return h("p.warning.card", { role: "note" }, children);
}

export function nothing(...children) {
  return h("p.nothing.card.padded.muted", {}, children);
}

export function button(kind, label, onclick, attributes = {}) {
  return h(`button.${kind}`, { type: "button", onclick, ...attributes }, label);
}

/** Those of `parts` that are there, with a separator between them. */
export function joined(parts, separator = " · ") {
  return parts.filter(Boolean).flatMap((part, index) => (index ? [separator, part] : [part]));
}

export function sizeWithBar(bytes, whole) {
  const share = whole ? Math.min(Math.abs(bytes) / whole, 1) : 0;
  const filled = h("span", { style: { width: `${Math.round(100 * share)}%` } });
  return [size(bytes), h("span.bar", { "aria-hidden": "true" }, filled)];
}

export function change(amount, spell = size) {
  return h(amount > 0 ? "span.grew" : "span.muted", {}, signed(amount, spell));
}

/** `view(value)` once the request has its value; until then what `doing()` says, or the failure. */
export function whenAnswered(request, view, doing = () => "Loading…") {
  if (request.hasValue) return view(request.value);
  if (request.error) return failed(request.error.message, mayPass(request.error));
  return h(
    "div.waiting.card.padded",
    { role: "status" },
    h("progress", { "aria-label": "Working" }),
    doing(),
  );
}

/** What stands between backticks is shown as code. */
export function failed(message, offersRetry = false) {
  const parts = sentence(message).split("`");
  const words = parts.map((part, index) => (index % 2 ? h("code", {}, part) : part));
  const again = offersRetry && [" ", button("quiet.accent", "Try again", retry)];
  return h("p.failure.card.padded", { role: "alert" }, words, again);
}

function mayPass({ code }) {
  return Boolean(code) && !["invalid_request", "bad_dump"].includes(code);
}
