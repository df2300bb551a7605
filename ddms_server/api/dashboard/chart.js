// One process's heap over time. A sample is [time, limit, size, allocated, objects].
"use strict";

class Chart {
  static HEIGHT = 168;
  static MARGIN = { left: 58, right: 12, top: 16, bottom: 22 };
  static TICKS = [5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 21600, 43200, 86400];

  #shown = { samples: [] };
  #pointed = null;

  constructor() {
    this.element = h("div.chart", {
      tabindex: 0,
      role: "group",
      "aria-label": "Heap over time; the arrow keys step through the samples",
      onpointermove: (event) => this.#point(this.#timeAt(event.clientX)),
      onpointerleave: () => this.#point(null),
      onblur: () => this.#point(null),
      onkeydown: (event) => this.#step({ ArrowLeft: -1, ArrowRight: 1 }[event.key]),
    });
    this.plot = svg("svg", { width: "100%", height: Chart.HEIGHT });
    this.marks = svg("g");
    this.lines = svg("g");
    this.reading = h("output.reading");
    put(this.element, put(this.plot, this.lines, this.marks), this.reading);
  }

  draw(shown = this.#shown) {
    const { samples, collections, dumps, from, to } = (this.#shown = shown);
    const { left, right, top, bottom } = Chart.MARGIN;
    const [edge, floor] = [this.element.clientWidth - right, Chart.HEIGHT - bottom];
    if (edge < left) return;
    const highest = samples.reduce((most, s) => Math.max(most, s[2] ?? 0, s[3]), 1024);
    const limit = samples.at(-1)?.[1];
    const showsLimit = limit && limit < highest * 4;
    const ceiling = Chart.#roundUp(Math.max(highest * 1.04, showsLimit ? limit : 0));
    const x = (time) => left + (Math.max(time - from, 0) / (to - from)) * (edge - left);
    const y = (bytes) => floor - (bytes / ceiling) * (floor - top);
    const level = (kind, bytes) => svg("line", { class: kind, x1: left, x2: edge, y1: y(bytes), y2: y(bytes) });
    const curve = (field) =>
      samples.filter((s) => s[field] != null).map((s) => `${x(s[0]).toFixed(1)},${y(s[field]).toFixed(1)}`).join(" ");
    const pointed = this.#nearest(this.#pointed);
    const dot = pointed ?? samples.at(-1);
    put(
      this.lines,
      [0, ceiling / 2, ceiling].map((bytes) => [
        level("grid", bytes),
        svg("text", { x: left - 8, y: y(bytes) + 4, "text-anchor": "end" }, size(bytes).replace(".0", "")),
      ]),
      Chart.#times(from, to, edge - left).map(([time, text]) =>
        svg("text", { x: x(time), y: Chart.HEIGHT - 4, "text-anchor": "middle" }, text),
      ),
      showsLimit ? level("limit", limit) : null,
      dot && [
        svg("polygon", { class: "area", points: `${x(samples[0][0])},${floor} ${curve(3)} ${x(samples.at(-1)[0])},${floor}` }),
        svg("polyline", { class: "size", points: curve(2) }),
        svg("polyline", { class: "allocated", points: curve(3) }),
        svg("circle", { class: "dot", cx: x(dot[0]), cy: y(dot[3]), r: 3.5 }),
      ],
      collections.map((time) => svg("line", { class: "gc", x1: x(time), x2: x(time), y1: floor - 5, y2: floor })),
    );
    this.#drawMarks(dumps, x, floor);
    const reading = pointed && `${clock(pointed[0])} · ${size(pointed[3])} of ${size(pointed[2])}`;
    this.reading.textContent = reading ?? "";
  }

  /** Marks are moved and not made anew, so that one can keep the focus or take a click. */
  #drawMarks(dumps, x, floor) {
    const key = dumps.map((dump) => dump.id + dump.state).join();
    if (key !== this.marks.dataset.key) {
      this.marks.dataset.key = key;
      const mark = (dump) =>
        svg(
          "a",
          { class: "mark", href: dump.path && dump.state !== "receiving" && `#/report/${dump.id}` },
          svg("title", {}, `Dump ${dump.id}${dump.rule ? `, by ${printable(dump.rule)}` : ""}`),
          svg("line", { y1: 8, y2: floor }),
          svg("path", { d: "M0 1l6 6-6 6-6-6z" }),
        );
      put(this.marks, dumps.map(mark));
    }
    dumps.forEach((dump, i) => {
      this.marks.children[i].setAttribute("transform", `translate(${x(Date.parse(dump.time))})`);
    });
  }

  #timeAt(clientX) {
    const { left, right } = Chart.MARGIN;
    const box = this.element.getBoundingClientRect();
    const { from, to } = this.#shown;
    return from + ((clientX - box.left - left) / (box.width - left - right)) * (to - from);
  }

  #nearest(time) {
    if (time == null) return null;
    const nearer = (a, b) => (a && Math.abs(a[0] - time) <= Math.abs(b[0] - time) ? a : b);
    return this.#shown.samples.reduce(nearer, null);
  }

  #point(time) {
    this.#pointed = time;
    if (this.#shown.to) this.draw();
  }

  #step(by) {
    const { samples, to } = this.#shown;
    const next = samples[samples.indexOf(this.#nearest(this.#pointed ?? to)) + by];
    if (next) this.#point(next[0]);
  }

  static #roundUp(bytes) {
    const power = 2 ** Math.floor(Math.log2(bytes));
    return power * [1, 1.25, 1.5, 2].find((factor) => factor * power >= bytes);
  }

  static #times(from, to, width) {
    const seconds = Chart.TICKS.find((each) => (each * 1000 * width) / (to - from) > 96) ?? 604800;
    const [step, zone] = [seconds * 1000, new Date().getTimezoneOffset() * 60000];
    const times = [];
    const last = to - (20 * (to - from)) / width;
    for (let time = Math.ceil((from - zone) / step) * step + zone; time < last; time += step) {
      times.push([time, clock(time, seconds < 60)]);
    }
    return times;
  }
}
