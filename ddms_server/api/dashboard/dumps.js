// The stored dumps.
"use strict";

function confirmed(question, verb) {
  const choice = (kind, label, value) => h(`button.${kind}`, { value }, label);
  const choices = h("form.actions", { method: "dialog" }, choice("plain", "Cancel", ""), choice("danger", verb, "yes"));
  const dialog = h("dialog.card", { "aria-label": verb }, h("p", {}, question), choices);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => (dialog.remove(), resolve(dialog.returnValue === "yes"));
  });
}

class DumpList {
  static PAGE = 20;

  #rows = new Map();
  #chosen = [];
  #most = DumpList.PAGE;

  constructor(daemon) {
    this.daemon = daemon;
    this.compare = button("plain", "Compare", () => {
      const [before, after] = this.#chosen.map((id) => daemon.dumps.get(id)).sort((a, b) => a.sequence - b.sequence);
      location.hash = `#/compare/${before.id}/${after.id}`;
    });
    this.more = button("quiet.more", "", () => ((this.#most *= 4), this.draw()));
    [this.body, this.summary] = [h("tbody"), h("span.muted")];
    const unseen = (text) => h("th", {}, h("span.unseen", {}, text));
    const headings = ["Time", "Process", "State"].map((text) => h("th", {}, text));
    const head = h("tr", {}, unseen("Choose"), headings, h("th.number", {}, "Size"), unseen("Actions"));
    this.table = h("div.card.scrolls", {}, h("table.dumps", {}, h("thead", {}, head), this.body), this.more);
    this.none = h("p.card.padded.muted", {}, "None yet. Press Dump on a process, or start the daemon with --dump-above 500MB.");
    this.element = section("Dumps", h("div.actions", {}, this.summary, this.compare), this.table, this.none);
  }

  draw() {
    const dumps = [...this.daemon.dumps.values()].sort((a, b) => b.sequence - a.sequence);
    const shown = dumps.slice(0, this.#most);
    this.#chosen = this.#chosen.filter((id) => this.daemon.dumps.has(id));
    this.#rows = new Map(shown.map((dump) => [dump, this.#rows.get(dump) ?? this.#row(dump)]));
    arrange(this.body, [...this.#rows.values()]);
    this.#rows.forEach((row, { id }) => (row.querySelector("input").checked = this.#chosen.includes(id)));
    const stored = dumps.reduce((sum, d) => sum + (d.path ? (d.compressed_bytes ?? d.received_bytes) : 0), 0);
    const hint = dumps.length > 1 && this.#chosen.length < 2 ? " · tick two to compare" : "";
    this.summary.textContent = dumps.length ? `${size(stored)} on disk${hint}` : "";
    this.compare.disabled = this.#chosen.length !== 2;
    this.compare.hidden = dumps.length < 2;
    [this.table.hidden, this.none.hidden] = [!dumps.length, dumps.length > 0];
    this.more.hidden = dumps.length === shown.length;
    this.more.textContent = `Show more (${count(dumps.length - shown.length)} left)`;
  }

  #row(dump) {
    const isReadable = dump.path != null && dump.state !== "receiving";
    const onchange = ({ target }) => {
      const others = this.#chosen.filter((id) => id !== dump.id);
      this.#chosen = target.checked ? [...others.slice(-1), dump.id] : others;
      this.draw();
    };
    const remarks = [dump.rule && `by ${dump.rule}`, dump.compressed_bytes && `${size(dump.compressed_bytes)} compressed`];
    const note = dump.error ?? remarks.filter(Boolean).join(", ");
    const tone = { complete: "good", receiving: "busy" }[dump.state] ?? "bad";
    return h(
      "tr",
      {},
      h("td", {}, h("input", { type: "checkbox", disabled: !isReadable, "aria-label": `Choose ${dump.id}`, onchange })),
      h("td.when", {}, clock(dump.time)),
      h("td.name", {}, h("strong", {}, printable(dump.process)), " ", h("code.muted", {}, dump.id)),
      h(
        "td.state",
        {},
        h(`span.badge.${tone}`, {}, dump.state),
        dump.state === "receiving" ? progress(dump) : note && h("span.muted", {}, printable(note)),
      ),
      h("td.number", {}, size(dump.received_bytes)),
      h(
        "td.number",
        {},
        isReadable && h("a.button.quiet.accent", { href: `#/report/${dump.id}` }, "Report"),
        isReadable && actionButton("quiet", "Download", () => this.#download(dump)),
        dump.state !== "receiving" && actionButton("quiet", "Delete", () => this.#remove(dump)),
      ),
    );
  }

  /** By a link, so that the browser streams it to disk. A link cannot carry the token. */
  async #download({ id }) {
    const { ticket } = await this.daemon.call("POST", "tickets", { path: `/v1/dumps/${id}/file` });
    h("a", { href: `v1/dumps/${id}/file?ticket=${ticket}`, download: "" }).click();
  }

  async #remove({ id, process }) {
    if (await confirmed(`Delete dump ${id} of ${printable(process).slice(0, 200)}? It cannot be undone.`, "Delete")) {
      await this.daemon.call("DELETE", `dumps/${id}`);
    }
  }
}
