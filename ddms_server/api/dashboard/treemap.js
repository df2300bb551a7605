// Retained size as nested boxes. Choosing a box opens it.
"use strict";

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
      Math.max((side * side * areas[first]) / (sum * sum), (sum * sum) / (side * side * areas[last]));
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

function treemap(title, root) {
  const [LABEL, EDGE, LEVELS] = [24, 3, 5];
  const map = h("div.treemap", { role: "group", "aria-label": title, tabindex: -1 });
  const crumbs = h("nav.crumbs", { "aria-label": "Opened boxes" });
  let trail = [root];

  const short = (name) => printable(name).replace(/^(class )?(([a-z_]\w*\.){2,}|builtins\.|__main__\.(?!<))/, "$1");
  const label = (branch, spell = printable) =>
    spell(branch.class) + (branch.instances > 1 ? ` × ${count(branch.instances)}` : "");
  const hue = (text) => [...text].reduce((sum, c) => (sum * 31 + c.codePointAt(0)) % 997, 7) % 8;

  function* cells(path, box, level) {
    const parent = path.at(-1);
    const parts = parent.children.filter((child) => child.retained_bytes > 0);
    const rest = parts.reduce((left, child) => left - child.retained_bytes, parent.retained_bytes);
    if (rest > 0) parts.push({ retained_bytes: rest });
    parts.sort((a, b) => b.retained_bytes - a.retained_bytes);
    const boxes = squarify(parts.map((part) => part.retained_bytes), box);
    for (const [i, part] of parts.entries()) {
      const { x, y, width, height } = boxes[i];
      if (!(width >= 4 && height >= 4)) continue;
      const style = { left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${height}px` };
      const hasRoom = width > 48 && height > 20;
      if (!part.children) {
        const words = hasRoom && level === 1 && `its own, and smaller parts: ${size(rest)}`;
        yield h("div.rest", { style }, words);
        continue;
      }
      const about = `${label(part)}: ${size(part.retained_bytes)}${part.via ? `, by ${printable(part.via)}` : ""}`;
      yield button(
        `cell.hue${hue(part.class)}`,
        hasRoom && [h("span", {}, label(part, short)), h("small", {}, size(part.retained_bytes))],
        () => open([...path, part]),
        { style, title: about, "aria-label": about, tabindex: level === 1 ? 0 : -1 },
      );
      if (level < LEVELS && part.children.length && width > 70 && height > 2.2 * LABEL) {
        const inner = { x: x + EDGE, y: y + LABEL, width: width - 2 * EDGE, height: height - LABEL - EDGE };
        yield* cells([...path, part], inner, level + 1);
      }
    }
  }

  function draw() {
    const box = { x: 0, y: 0, width: map.clientWidth, height: map.clientHeight };
    put(map, [...cells(trail, box, 1)]);
    const crumb = (branch, i) =>
      button("quiet", label(branch, short), () => open(trail.slice(0, i + 1)), {
        "aria-current": i === trail.length - 1 && "true",
      });
    const opened = trail.at(-1);
    const share = `${size(opened.retained_bytes)} · ${percent(opened.retained_bytes, root.retained_bytes)}`;
    put(crumbs, trail.map(crumb), h("span.muted", {}, share));
  }

  function open(path) {
    trail = path;
    draw();
    map.focus({ preventScroll: true });
  }

  map.addEventListener("keydown", ({ key }) => {
    if (["Escape", "Backspace"].includes(key) && trail.length > 1) open(trail.slice(0, -1));
  });
  new ResizeObserver(draw).observe(map);
  const hint = h("span.muted", {}, "Choose a box to open it; Esc goes back");
  return section(title, hint, h("div.card.padded", {}, crumbs, map));
}
