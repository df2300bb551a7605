// The processes: a card with a chart for each.
"use strict";

/** Put `elements` in `parent`, moving as few as possible, since a moved one loses the focus. */
function arrange(parent, elements) {
  const wanted = new Set(elements);
  [...parent.children].filter((child) => !wanted.has(child)).forEach((child) => child.remove());
  elements.forEach((element, i) => {
    if (parent.children[i] !== element) parent.insertBefore(element, parent.children[i] ?? null);
  });
}

/** A button that ignores presses while its work goes on, and reports a failure. */
function actionButton(kind, label, work) {
  const element = button(kind, label, async () => {
    if (element.ariaDisabled) return;
    element.ariaDisabled = "true";
    await work().catch((error) => toast(error.message, "bad"));
    element.ariaDisabled = null;
  });
  return element;
}

function progress(dump) {
  const [done, all] = [dump.received_bytes, dump.announced_bytes];
  return [
    h("progress", { value: all && done, max: all, "aria-label": "Received" }),
    h("span.muted", {}, all ? `${size(done)} of ${size(all)}` : size(done)),
  ];
}

class ProcessCard {
  constructor(daemon, id) {
    this.daemon = daemon;
    const ask = (route, query) => daemon.call("POST", route, { target: id, ...query });
    this.collect = actionButton("plain", "Collect", () => ask("gc"));
    this.actions = h("div.actions", {}, this.collect, actionButton("primary", "Dump", () => ask("dump")));
    [this.title, this.level, this.footer] = [h("div.who"), h("div.level"), h("footer")];
    this.chart = new Chart();
    const header = h("header", {}, this.title, this.actions);
    this.element = h("article.card.process", {}, header, this.level, this.chart.element, this.footer);
  }

  draw(process, dumps) {
    const { daemon } = this;
    const to = daemon.now;
    const samples = process.samples.filter(([time]) => time >= to - daemon.span * 1000);
    const from = Math.max(to - daemon.span * 1000, Math.min(samples[0]?.[0] ?? to, to - 30000));
    const isShown = (time) => time >= from;
    const name = printable(process.name);
    if (this.title.dataset.key !== name + process.pid + process.runtime) {
      this.title.dataset.key = name + process.pid + process.runtime;
      this.element.ariaLabel = name;
      const details = [process.pid && `pid ${process.pid}`, process.vm && printable(process.vm)];
      put(
        this.title,
        h("h3", { title: name }, name),
        h("p.muted", {}, h("span.badge", {}, process.runtime), details.filter(Boolean).join(" · ")),
      );
    }
    this.element.classList.toggle("ended", !process.isLive);
    this.actions.hidden = !process.isLive;
    this.collect.hidden = process.runtime === "native";
    put(this.level, ProcessCard.#level(samples, process));
    this.chart.draw({
      samples,
      collections: process.collections.filter(isShown),
      dumps: dumps.filter((dump) => isShown(Date.parse(dump.time))),
      from,
      to,
    });
    const receiving = dumps.find((dump) => dump.state === "receiving");
    const { ended } = process;
    const end = ended ? `Ended at ${clock(ended.time)}: ${printable(ended.reason)}` : "Seen by an earlier daemon";
    put(this.footer, receiving ? progress(receiving) : !process.isLive && h("span.muted", {}, end));
  }

  static #level(samples, process) {
    if (!samples.length) {
      const hint = process.isLive && process.runtime === "android" ? "; `ddms attach` starts them" : "";
      return h("span.muted", {}, `No samples${process.isLive ? " yet" : ""}${hint}`);
    }
    const [, limit, , allocated] = samples.at(-1);
    const change = allocated - samples[0][3];
    return [
      h("strong", {}, size(allocated)),
      limit ? h("span.muted", {}, `${percent(allocated, limit)} of ${size(limit)}`) : null,
      change !== 0 && h(change > allocated / 10 ? "span.grew" : "span.muted", {}, signed(change, size)),
    ];
  }
}

class ProcessList {
  static PAGE = 8;
  static SPANS = { 120: "2 minutes", 600: "10 minutes", 3600: "hour", 86400: "day", 604800: "week" };

  #cards = new Map();
  #most = ProcessList.PAGE;

  constructor(daemon) {
    this.daemon = daemon;
    const option = ([value, text]) => h("option", { value, selected: +value === daemon.span }, `Last ${text}`);
    const onchange = ({ target }) => daemon.setSpan(+target.value);
    const span = h("select", { "aria-label": "Time shown", onchange }, Object.entries(ProcessList.SPANS).map(option));
    const oninput = () => this.draw();
    this.search = h("input", { type: "search", placeholder: "Search", "aria-label": "Search processes", oninput });
    this.more = button("quiet.more", "", () => ((this.#most *= 2), this.draw()));
    [this.grid, this.welcome] = [h("div.grid"), h("div.card.welcome")];
    const key = (kind, text) => h(`span.key.${kind}`, {}, text);
    this.legend = h("div.legend.muted", {}, key("allocated", "allocated"), key("size", "size"), key("limit", "limit"), key("gc", "collection"), key("mark", "dump"));
    const tools = h("div.actions", {}, this.legend, this.search, span);
    this.element = section("Processes", tools, this.welcome, this.grid, this.more);
  }

  draw() {
    const { processes, dumps, status } = this.daemon;
    const wanted = this.search.value.trim().toLowerCase();
    const found = [...processes.values()]
      .filter((p) => `${p.name} ${p.pid} ${p.id}`.toLowerCase().includes(wanted))
      .sort((a, b) => b.isLive - a.isLive || (b.ended?.time ?? 0) - (a.ended?.time ?? 0) || a.name.localeCompare(b.name));
    const shown = found.slice(0, this.#most);
    this.#cards = new Map(shown.map(({ id }) => [id, this.#cards.get(id) ?? new ProcessCard(this.daemon, id)]));
    arrange(this.grid, [...this.#cards.values()].map((card) => card.element));
    for (const process of shown) {
      this.#cards.get(process.id).draw(process, [...dumps.values()].filter((d) => d.process_id === process.id));
    }
    this.more.hidden = found.length === shown.length;
    this.more.textContent = `Show more (${count(found.length - shown.length)} left)`;
    this.search.hidden = processes.size < 5 && !wanted;
    this.legend.hidden = !processes.size;
    this.welcome.hidden = processes.size > 0;
    if (this.welcome.dataset.listen !== status.listen) this.#welcome(status.listen);
  }

  #welcome(listen) {
    this.welcome.dataset.listen = listen;
    const way = (title, ...lines) => h("div", {}, h("h4", {}, title), h("pre", {}, lines.join("\n")));
    const to = listen === "127.0.0.1:8750" ? "" : ` --to ${listen}`;
    put(
      this.welcome,
      h("h3", {}, "Connect your first program"),
      h("p.muted", {}, "It appears here as soon as it connects, with its heap charted live."),
      h(
        "div.ways",
        {},
        way("Python", `ddms run${to} app.py`),
        way("Android, a debuggable app", "ddms attach adb:com.example.app"),
        way("JVM", "java -agentlib:jdwp=transport=dt_socket,server=y,suspend=n,address=127.0.0.1:5005 ...", "ddms attach jdwp:127.0.0.1:5005"),
        way("C, C++ or Rust, on Linux", `ddms native${to} -- ./program`),
      ),
    );
  }
}
