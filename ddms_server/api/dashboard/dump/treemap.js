// Retained size as nested boxes.

import { h } from "../base/dom.js";
import { count, printable, size } from "../base/format.js";

const [LABEL_HEIGHT, BORDER, DEEPEST] = [24, 3, 5];
const HUES = 8;
const PACKAGE = /^(class )?(([a-z_]\w*\.){2,}|builtins\.|__main__\.(?!<))/;

/** Its class without the package, and how many it stands for. */
export function branchLabel(dump, { class: name, instances }) {
  const title = printable(dump.titleOf(name)).replace(PACKAGE, "$1");
  return title + (instances > 1 ? ` × ${count(instances)}` : "");
}

/** The same for the same name, on every page. */
export function hueOf(name) {
  const hash = [...name].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 997, 7);
  return `hue${hash % HUES}`;
}

/** The children of `root`, in a box of about that many pixels. Each links to its own branch. */
export function treemap(dump, root, { width, height }) {
  const placed = (box) => ({
    left: `${(100 * box.x) / width}%`,
    width: `${(100 * box.width) / width}%`,
    top: `${box.y}px`,
    height: `${box.height}px`,
  });

  function* cells(parent, room, depth) {
    const parts = partsOf(parent);
    const boxes = squarify(
      parts.map((part) => part.retained_bytes),
      room,
    );
    for (const [index, part] of parts.entries()) {
      const box = boxes[index];
      if (!(box.width >= 4 && box.height >= 4)) continue;
      const hasRoom = box.width > 48 && box.height > 20;
      if (part.isRest) {
        const words =
          hasRoom && depth === 1 && `its own, and smaller parts: ${size(part.retained_bytes)}`;
        yield h("div.rest", { style: placed(box) }, words);
        continue;
      }
      const label = branchLabel(dump, part);
      const about = `${label}: ${size(part.retained_bytes)}, by ${printable(part.via)}`;
      yield h(
        `a.cell.${hueOf(part.class)}`,
        {
          key: `${part.id} ${part.levels} ${depth}`,
          href: dump.branchAddress(part),
          style: placed(box),
          title: about,
          "aria-label": about,
          tabindex: depth === 1 ? 0 : -1,
        },
        hasRoom && [h("span", {}, label), h("small", {}, size(part.retained_bytes))],
      );
      if (
        depth < DEEPEST &&
        part.children.length &&
        box.width > 70 &&
        box.height > 2.2 * LABEL_HEIGHT
      ) {
        yield* cells(part, inside(box), depth + 1);
      }
    }
  }

  const attributes = {
    role: "group",
    "aria-label": "Treemap",
    tabindex: -1,
    "data-inherits-focus": "",
    style: { height: `${height}px` },
  };
  return h("div.treemap", attributes, [...cells(root, { x: 0, y: 0, width, height }, 1)]);
}

/** Its children and what they leave over, largest first. */
function partsOf({ children, retained_bytes: whole }) {
  const rest = children.reduce((left, child) => left - child.retained_bytes, whole);
  return [...children, { isRest: true, retained_bytes: rest }]
    .filter((part) => part.retained_bytes > 0)
    .sort((a, b) => b.retained_bytes - a.retained_bytes);
}

function inside({ x, y, width, height }) {
  return {
    x: x + BORDER,
    y: y + LABEL_HEIGHT,
    width: width - 2 * BORDER,
    height: height - LABEL_HEIGHT - BORDER,
  };
}

/** Rectangles near to square, for `sizes` in falling order. They fill `box`, row by row. */
function squarify(sizes, box) {
  let { x, y, width, height } = box;
  const scale = (width * height) / sizes.reduce((a, b) => a + b, 0);
  const areas = sizes.map((each) => each * scale);
  const boxes = [];
  while (boxes.length < areas.length) {
    const first = boxes.length;
    const side = Math.min(width, height);
    const skew = (sum, last) =>
      Math.max(
        (side * side * areas[first]) / (sum * sum),
        (sum * sum) / (side * side * areas[last]),
      );
    let [sum, last] = [areas[first], first];
    while (last + 1 < areas.length && skew(sum + areas[last + 1], last + 1) <= skew(sum, last)) {
      sum += areas[++last];
    }
    const thickness = sum / side;
    const isColumn = width >= height;
    let along = isColumn ? y : x;
    for (const area of areas.slice(first, last + 1)) {
      const length = area / thickness;
      boxes.push(
        isColumn
          ? { x, y: along, width: thickness, height: length }
          : { x: along, y, width: length, height: thickness },
      );
      along += length;
    }
    if (isColumn) [x, width] = [x + thickness, width - thickness];
    else [y, height] = [y + thickness, height - thickness];
  }
  return boxes;
}
