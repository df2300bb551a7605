// A process's whole memory in its chart. Each of the `rows` is a time, and the bytes of each of
// the parts in `names`.

import { h, svg } from "../base/dom.js";
import { percent, printable, size } from "../base/format.js";

// A part has the same colour in every chart. Those that a runtime adds share the last.
const HUES = ["heap", "malloc", "classes", "threads", "direct", "code", "shared"];
const GREY = ["other", "unsorted"];
// Less than this share of a cgroup is the kernel's own bookkeeping, and not worth a mention.
const LEAST_SHARE_OF_OTHERS = 0.05;

export function totalOf([, ...parts]) {
  return parts.reduce((sum, bytes) => sum + bytes, 0);
}

/** Return the `bytes` at which the process would be killed and a `label`, or null if unknown. */
export function killingLimit({ last }) {
  if (!last?.limit) return null;
  const { limit, others_bytes: others } = last;
  if (last.is_machine_limit) return { bytes: limit, label: "the machine's memory" };
  if (others < LEAST_SHARE_OF_OTHERS * limit) return { bytes: limit, label: "its cgroup's limit" };
  return { bytes: Math.max(limit - others, 1), label: "what others leave of its cgroup's limit" };
}

/** Return whether a process's heap has a limit of its own, which is not the whole process's. */
export function hasHeapLimit({ limit, memory }) {
  return Boolean(limit) && limit !== memory?.last?.limit;
}

/** Return a sentence on how near the process was to being killed, at its last sample. */
export function limitWords(memory, hasEnded) {
  const [total, limit] = [totalOf(memory.rows.at(-1)), killingLimit(memory)];
  const holds = `The whole process ${hasEnded ? "last held" : "holds"} ${size(total)}`;
  if (!limit) return `${holds}. Its limit is not known.`;
  return `${holds}: ${percent(total, limit.bytes)} of ${limit.label}, ${size(limit.bytes)}.`;
}

/** Return a band for each part, one upon another. They are broken where it was not watched. */
export function bands({ names, rows }, gaps, { height, across, y }) {
  const runs = [...Map.groupBy(rows, ([time]) => gaps.findLastIndex((gap) => gap.end <= time))];
  const edge = (run, parts) =>
    run.map((row) => {
      const below = totalOf(row.slice(0, parts + 1));
      return `${across(row[0]).toFixed(3)},${y(below).toFixed(1)}`;
    });
  function band(name, index) {
    const outline = ([, run]) => [...edge(run, index + 1), ...edge(run, index).reverse()];
    const d = runs.map((run) => `M${outline(run).join(" ")}z`).join("");
    return svg(`path.${hueOf(name)}`, { d }, svg("title", {}, printable(name)));
  }
  const frame = { viewBox: `0 0 100 ${height}`, preserveAspectRatio: "none" };
  return svg("svg.bands", frame, names.map(band));
}

/** Return the colour and the size of each part that has any bytes in one row. */
export function partsLegend({ names }, [, ...sizes]) {
  const key = (name, index) =>
    sizes[index] > 0 &&
    h(`span.key.part.${hueOf(name)}`, {}, `${printable(name)} ${size(sizes[index])}`);
  return h("div.legend.parts", {}, names.map(key));
}

function hueOf(name) {
  if (GREY.includes(name)) return name;
  return `hue${HUES.includes(name) ? HUES.indexOf(name) : HUES.length}`;
}
