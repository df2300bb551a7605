// Building elements and spelling figures. Text only ever becomes text nodes, never markup.
"use strict";

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return put(element, children);
}

function put(element, ...children) {
  const shown = children.flat(Infinity).filter((child) => child != null && child !== false);
  element.replaceChildren(...shown);
  return element;
}

/** `h("p.note", {title: "..."}, "text")` is a paragraph of the class `note`. */
function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = fill(document.createElement(tag), attributes, children);
  element.classList.add(...classes);
  return element;
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function button(kind, label, onclick, attributes = {}) {
  return h(`button.${kind}`, { type: "button", onclick, ...attributes }, label);
}

/** Control and direction characters are spelt out, so that a name cannot disguise itself. */
function printable(text) {
  const spell = (c) => ({ "\n": "\\n", "\t": "\\t" })[c] ?? `\\u{${c.codePointAt(0).toString(16)}}`;
  return String(text).replace(/[\p{Cc}\p{Cf}]/gu, spell);
}

function size(bytes) {
  if (bytes == null) return "–";
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  let power = 0;
  for (; Math.abs(bytes) >= 1024 && power < units.length - 1; power++) bytes /= 1024;
  return `${bytes.toFixed(power ? 1 : 0)} ${units[power]}`;
}

const count = (number) => (number == null ? "–" : number.toLocaleString("en-US"));
const signed = (number, spell) => (number > 0 ? "+" : "") + spell(number);
const percent = (part, whole) => `${whole ? Math.round((100 * part) / whole) : 0}%`;

function clock(time, withSeconds = true) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], {
    ...(isToday ? {} : { month: "short", day: "numeric" }),
    ...(withSeconds ? { second: "2-digit" } : {}),
    hour: "2-digit",
    minute: "2-digit",
    hourCycle: "h23",
  });
}

function bar(part, whole) {
  const width = `${whole ? Math.min(100, (100 * part) / whole) : 0}%`;
  return h("span.bar", { "aria-hidden": "true" }, h("span", { style: { width } }));
}

function section(title, tools, ...children) {
  return h("section", {}, h("div.heading", {}, h("h2", {}, title), tools), children);
}

function figures(pairs) {
  const figure = ([label, value]) => h("div", {}, h("dt", {}, label), h("dd", {}, value));
  return h("dl.figures.card", {}, pairs.filter(Boolean).map(figure));
}
