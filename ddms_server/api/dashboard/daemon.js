// What the daemon knows, kept current through its events, and through its restarts.
"use strict";

class Daemon {
  static RETRY = 1000;
  static SILENCE = 25000; // it says something every ten seconds
  static POINTS = 600;

  /** "connecting", "live", "lost" or "locked". */
  link = "connecting";
  status = null;
  span = Number(sessionStorage.getItem("span")) || 600;
  processes = new Map();
  dumps = new Map();
  #clockOffset = 0;
  #connection = new AbortController();

  constructor(onChange) {
    this.onChange = onChange;
  }

  get now() {
    return Date.now() + this.#clockOffset;
  }

  async request(method, route, query = {}, signal = undefined) {
    const headers = { Authorization: `Bearer ${sessionStorage.getItem("token")}` };
    const response = await fetch(`v1/${route}?${new URLSearchParams(query)}`, { method, headers, signal });
    if (response.ok) return response;
    throw Object.assign(new Error((await response.json()).error), { status: response.status });
  }

  async call(...request) {
    return (await this.request(...request)).json();
  }

  /** The key in the address is taken out of it, and so out of the browser's history. */
  async takeKey() {
    const given = new URLSearchParams(location.hash.slice(1));
    if (!given.has("token") && !given.has("ticket")) return;
    history.replaceState(null, "", "#/");
    const redeem = () => this.call("GET", "token", { ticket: given.get("ticket") }).catch(() => ({}));
    const token = given.get("token") ?? (await redeem()).token;
    if (token) sessionStorage.setItem("token", token);
  }

  setSpan(seconds) {
    sessionStorage.setItem("span", (this.span = seconds));
    this.#connection.abort("reload");
  }

  async follow() {
    for (;;) {
      const connection = (this.#connection = new AbortController());
      const failure = await this.#listen(connection).catch((error) => error);
      if (connection.signal.reason === "reload") continue;
      connection.abort();
      this.link = failure?.status === 401 ? "locked" : "lost";
      this.onChange();
      await new Promise((resolve) => setTimeout(resolve, Daemon.RETRY));
    }
  }

  /** Events are listened for first, so that none falls between the lists and the stream. */
  async #listen(connection) {
    const events = await this.request("GET", "events", {}, connection.signal);
    await this.#load(connection.signal);
    const reader = events.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let unread = ""; ; ) {
      const watchdog = setTimeout(() => connection.abort(), Daemon.SILENCE);
      const { value, done } = await reader.read().finally(() => clearTimeout(watchdog));
      if (done) return;
      const messages = (unread + value).split("\n\n");
      unread = messages.pop();
      for (const message of messages) {
        const [, kind, data] = message.match(/^event: (.*)\ndata: (.*)$/) ?? [];
        if (kind) this.#apply(kind, JSON.parse(data));
      }
    }
  }

  async #load(signal) {
    const get = (route, query) => this.call("GET", route, query, signal);
    const charts = await get("charts", { span: this.span });
    this.#clockOffset = charts.now - Date.now();
    const [status, live, dumps] = await Promise.all(["status", "processes", "dumps"].map((route) => get(route)));
    this.processes = new Map(charts.processes.map((past) => [past.id, { ...past, isLive: false }]));
    live.forEach((process) => this.#list(process));
    this.dumps = new Map(dumps.map((dump) => [dump.id, dump]));
    [this.status, this.link] = [status, "live"];
    this.onChange();
  }

  #list(process) {
    const known = this.processes.get(process.id) ?? { samples: [], collections: [] };
    this.processes.set(process.id, Object.assign(known, process, { isLive: true }));
  }

  #apply(kind, data) {
    const process = this.processes.get(data.process_id ?? data.id);
    if (kind === "process.added" || kind === "process.changed") this.#list(data);
    else if (kind === "dump.removed") this.dumps.delete(data.id);
    else if (kind.startsWith("dump.")) this.dumps.set(data.id, data);
    else if (!process) return;
    else if (kind === "process.removed") {
      Object.assign(process, { isLive: false, ended: { time: this.now, reason: data.reason } });
    } else if (kind === "gc") process.collections = [...process.collections.slice(-99), this.now];
    else if (kind === "heap" && data.allocated_bytes != null) this.#addSample(process, data);
    this.onChange(kind, data, process);
  }

  #addSample({ samples }, heap) {
    const time = Date.parse(heap.time);
    if (time <= samples.at(-1)?.[0]) return;
    if (time - samples.at(-2)?.[0] < (this.span * 1000) / Daemon.POINTS) samples.pop();
    samples.push([time, heap.max_bytes, heap.size_bytes, heap.allocated_bytes, heap.objects]);
    while (samples[0][0] < time - this.span * 1000) samples.shift();
  }

  forgetOld() {
    for (const [id, { isLive, ended, samples }] of this.processes) {
      const lastSeen = ended?.time ?? samples.at(-1)?.[0] ?? 0;
      if (!isLive && lastSeen < this.now - this.span * 1000) this.processes.delete(id);
    }
  }
}
