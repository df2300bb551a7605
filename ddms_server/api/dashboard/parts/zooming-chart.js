// The chart of a process's page. What it shows is in the address: `from` and `to`; or `last`, for
// that many seconds before the end; or neither, for the whole life.

import { addressWith, goTo, numberOption, replaceAddress } from "../base/address.js";
import { h, svg } from "../base/dom.js";
import { clock, size } from "../base/format.js";
import { contentWidth, redraw } from "../base/screen.js";
import { chart, legend } from "./chart.js";
import { muted } from "./layout.js";
import { partsLegend, totalOf } from "./memory-stack.js";

const HEIGHT = 280;
const NARROWEST = 1000; // milliseconds
const LEAST_DRAG = 0.008; // of the width
const RECENT = { 600: "10 minutes", 3600: "hour", 86400: "day" };
const WHOLE_LIFE = { from: 0, to: 0, last: 0 };

let pointedTime = null;
let dragStart = null;

/** The times that the address asks for, or null for the whole `life`. */
export function chosenSpan(life) {
  const [from, to, last] = ["from", "to", "last"].map(numberOption);
  if (last)
    return {
      from: Math.max(Math.round(life.to) - last * 1000, life.from),
      to: Math.round(life.to),
    };
  return from && to > from ? { from, to } : null;
}

export function zoomTools(span, life) {
  const isWhole = !chosenSpan(life);
  const choice = (label, options, isCurrent) =>
    h(
      "a.button.quiet",
      { href: addressWith({ ...WHOLE_LIFE, ...options }), "aria-current": isCurrent && "true" },
      label,
    );
  const recent = Object.entries(RECENT).filter(([seconds]) => seconds * 1000 < life.to - life.from);
  return [
    choice("Whole life", {}, isWhole),
    recent.map(([last, text]) =>
      choice(`Last ${text}`, { last }, numberOption("last") === Number(last)),
    ),
    h("a.button", { href: zoomed(span, life, 0.5), key: "in", "aria-label": "Zoom in" }, "+"),
    h("a.button", { href: zoomed(span, life, 2), key: "out", "aria-label": "Zoom out" }, "−"),
  ];
}

export function zoomingChart(process, span, life) {
  const samples = process.samples.filter(([time]) => time >= span.from && time <= span.to);
  const pointed = pointedTime === null ? null : nearest(samples, pointedTime);
  const extra = ({ x, y, across }) => [
    dragStart !== null &&
      svg("rect.selection", {
        x: x(Math.min(dragStart, pointedTime)),
        width: `${Math.abs(across(pointedTime) - across(dragStart))}%`,
        height: HEIGHT,
      }),
    pointed && svg("circle.pointed", { cx: x(pointed[0]), cy: y(pointed[2]), r: 4.5 }),
  ];
  const attributes = {
    tabindex: 0,
    role: "group",
    "aria-label": "Memory over time. The arrow keys step through the samples; plus and minus zoom",
    ...pointerHandlers(span, life),
    onkeydown: (event) => onKey(event, samples, pointed, span, life),
    onblur: () => point(null),
  };
  const { memory } = process;
  const parts = memory && nearest(memory.rows, pointed?.[0] ?? span.to);
  const reading = pointed && readingWords(pointed, parts);
  const hint = muted(`${clock(span.from)} to ${clock(span.to)} · drag to zoom`);
  return h(
    "div.card.padded",
    {},
    h("div.heading", {}, h("output", {}, reading ?? hint), legend(process)),
    h(
      "div.zooming",
      attributes,
      chart(process, span, { height: HEIGHT, width: contentWidth() - 70, extra }),
    ),
    parts && partsLegend(memory, parts),
  );
}

/** Return words for a sample. The `parts` that were kept may be of a moment near it. */
function readingWords([time, heapSize, allocated], parts) {
  const ofSize = heapSize >= 0 ? ` of ${size(heapSize)}` : "";
  const whole = parts && `${parts[0] === time ? "" : "about "}${size(totalOf(parts))} in all`;
  return [clock(time), `${size(allocated)}${ofSize}`, whole].filter(Boolean).join(" · ");
}

function pointerHandlers(span, life) {
  function timeAt({ clientX, currentTarget }) {
    const { left, width } = currentTarget.querySelector(".grid").getBoundingClientRect();
    const share = Math.min(Math.max((clientX - left) / width, 0), 1);
    return span.from + share * (span.to - span.from);
  }
  return {
    onpointermove: (event) => point(timeAt(event)),
    onpointerleave: () => point(null),
    onpointercancel: () => point(null),
    onpointerdown(event) {
      if (event.button !== 0 || event.target.closest("a")) return;
      event.currentTarget.setPointerCapture(event.pointerId);
      dragStart = pointedTime = timeAt(event);
    },
    onpointerup(event) {
      const [from, to] = [dragStart ?? timeAt(event), timeAt(event)].sort((a, b) => a - b);
      dragStart = null;
      if (to - from > LEAST_DRAG * (span.to - span.from)) goTo(addressFor(from, to, life));
      redraw();
    },
  };
}

function onKey(event, samples, pointed, span, life) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  const factor = { "+": 0.5, "=": 0.5, "-": 2 }[event.key];
  if (direction && event.shiftKey) {
    const shift = (direction * (span.to - span.from)) / 4;
    replaceAddress(addressFor(span.from + shift, span.to + shift, life));
    redraw();
  } else if (direction) {
    const next = pointed ? samples[samples.indexOf(pointed) + direction] : samples.at(-1);
    if (next) point(next[0]);
  } else if (factor) goTo(zoomed(span, life, factor, pointed?.[0]));
  else if (event.key === "Escape") goTo(addressWith(WHOLE_LIFE));
  else return;
  event.preventDefault();
}

function point(time) {
  pointedTime = time;
  if (time === null) dragStart = null;
  redraw();
}

function nearest(samples, time) {
  const distance = (sample) => Math.abs(sample[0] - time);
  return samples.reduce(
    (best, each) => (best && distance(best) <= distance(each) ? best : each),
    null,
  );
}

function zoomed({ from, to }, life, factor, centre = (from + to) / 2) {
  return addressFor(centre - (centre - from) * factor, centre + (to - centre) * factor, life);
}

/** A span that would pass an end of the life is moved inside it. */
function addressFor(from, to, life) {
  const width = Math.max(to - from, NARROWEST);
  if (width >= life.to - life.from) return addressWith(WHOLE_LIFE);
  const start = Math.min(Math.max(from, life.from), life.to - width);
  return addressWith({ ...WHOLE_LIFE, from: Math.round(start), to: Math.round(start + width) });
}
