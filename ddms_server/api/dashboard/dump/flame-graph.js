// A profile's live bytes by caller. The frame that is opened is in the address, as the place of
// each frame on the way to it among its caller's callees: `at=0.2.1`.

import { addressWith, goTo, option } from "../base/address.js";
import { h } from "../base/dom.js";
import { percent, printable, size } from "../base/format.js";
import { muted, nothing, section } from "../parts/layout.js";
import { totals } from "./findings.js";
import { hueOf } from "./treemap.js";

const ROW_HEIGHT = 22;
const [DRAWN_FROM, LABELLED_FROM] = [0.01, 0.02]; // of the width

export function flameGraphPage(dump) {
  return dump.show(dump.analysis, (analysis) => [
    totals(dump, analysis),
    analysis.tree.retained_bytes > 0
      ? graphSection(dump, analysis.tree)
      : nothing("It holds no memory."),
  ]);
}

function graphSection(dump, root) {
  const callers = [{ frame: root, way: [] }];
  for (const place of option("at")?.match(/\d+/g) ?? []) {
    const { frame, way } = callers.at(-1);
    if (frame.children[place]) callers.push({ frame: frame.children[place], way: [...way, place] });
  }
  const opened = callers.at(-1);
  const boxes = [
    ...callers.map((each) => ({ ...each, left: 0, width: 1 })),
    ...calleesOf({ ...opened, left: 0, width: 1 }),
  ];
  const rows = boxes.reduce((most, { way }) => Math.max(most, way.length + 1), 0);
  const onkeydown = ({ key }) => key === "Escape" && goTo(addressFor(opened.way.slice(0, -1)));
  const stacks =
    opened.frame !== root &&
    h("a", { href: dump.classAddress(opened.frame.class) }, "The stacks through this function");
  const graph = h(
    "div.flames",
    {
      role: "group",
      "aria-label": "Flame graph",
      onkeydown,
      style: { height: `${rows * ROW_HEIGHT}px` },
    },
    boxes.map((box) => frameBox(box, opened, root)),
  );
  return section(
    "Live bytes by caller",
    [stacks, muted("Choose a frame to open it; Esc goes up")],
    h("div.card.padded", {}, graph),
    h(
      "p.footnote",
      {},
      "Callers are above what they call. A narrow frame shows its callees once it is opened. Frames with under 0.2% of the bytes, or over 100 deep, are not drawn; Functions lists them all.",
    ),
  );
}

/** Each with its `left` and `width`, as shares of the graph's. */
function* calleesOf({ frame, way, left, width }) {
  for (const [place, callee] of frame.children.entries()) {
    const box = {
      frame: callee,
      way: [...way, place],
      left,
      width: (width * callee.retained_bytes) / frame.retained_bytes,
    };
    yield box;
    if (box.width >= DRAWN_FROM) yield* calleesOf(box);
    left += box.width;
  }
}

function frameBox({ frame, way, left, width }, opened, root) {
  const { class: name, retained_bytes: bytes } = frame;
  const about = `${printable(name)}: ${size(bytes)}, ${percent(bytes, root.retained_bytes)}`;
  const isLabelled = width >= LABELLED_FROM;
  const isNext = way.length <= opened.way.length + 1;
  return h(
    `a.cell.${way.length < opened.way.length ? "caller" : hueOf(name)}`,
    {
      key: `at ${way.join(".")}`,
      href: addressFor(way),
      title: about,
      "aria-label": about,
      tabindex: isLabelled || isNext ? 0 : -1,
      style: {
        left: `${100 * left}%`,
        width: `${100 * width}%`,
        top: `${way.length * ROW_HEIGHT}px`,
      },
    },
    isLabelled && [h("span", {}, printable(name)), h("small", {}, size(bytes))],
  );
}

function addressFor(way) {
  return addressWith({ at: way.join(".") });
}
