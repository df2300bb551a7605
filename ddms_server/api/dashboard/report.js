// What `ddms analyze` and `ddms diff` found, as pages.
"use strict";

const WORDS = {
  heap: { suspects: "Suspects", kinds: "Classes", kind: "Class", things: "Objects", map: "Retained size", own: "Size", all: "Retained" },
  native: { suspects: "Top stacks", kinds: "Functions", kind: "Function", things: "Allocations", map: "Live bytes by caller", own: "Own", all: "With callees" },
};

function pathList(path, isStack) {
  const step = ({ via, class: name, count: run }, i) => {
    const how = i === 0 ? `root: ${via}` : via.startsWith("[") ? via : `.${via}`;
    return h(
      "li",
      {},
      !isStack && h("code.via", {}, printable(how)),
      h("code", {}, printable(name)),
      isStack && h("span.muted", {}, printable(via)),
      run > 1 && h("span.muted", {}, `${count(run)} in a row`),
    );
  };
  return h("ol.path", {}, (isStack ? [...path].reverse() : path).map(step));
}

function finding(held, report, isOpen) {
  const [total, isStack] = [report.reachable_bytes + report.native_bytes, report.runtime === "native"];
  const bytes = held.retained_bytes + held.native_bytes;
  const many = isStack && held.instances > 1 && `${count(held.instances)} allocations in `;
  const leaked = held.reason && `${count(held.instances)} × ${held.class}`;
  const details = [
    held.how,
    leaked ? `Leaks ${leaked}; signature ${held.signature}` : held.summary && `Holds ${held.summary}`,
    held.samples.length > 0 && `Such as ${held.samples.join(", ")}`,
    held.allocated_at && `Allocated at ${held.allocated_at}`,
    held.native_bytes > 0 && `${size(held.native_bytes)} of it is outside the heap`,
  ];
  return h(
    "details.card.finding",
    { open: isOpen },
    h(
      "summary",
      {},
      h("code.title", {}, many, printable(held.name)),
      held.reason && h(held.known ? "span.badge" : "span.badge.bad", {}, printable(held.reason)),
      held.known && h("span.badge", {}, "a known leak of Android"),
      h("strong.number", {}, size(bytes)),
      bar(bytes, total),
      h("span.muted.number.share", {}, percent(bytes, total)),
    ),
    details.filter(Boolean).map((text) => h("p.muted", {}, printable(text))),
    pathList(held.path, isStack),
  );
}

function pageTitle(title, subtitle) {
  return h("div.page-title", {}, h("h1", {}, printable(title)), h("p.muted", {}, subtitle));
}

function reportPage(title, subtitle, report) {
  const words = WORDS[report.runtime] ?? WORDS.heap;
  const objects = report.classes.reduce((sum, row) => sum + row.instances, 0);
  const garbage = report.total_bytes - report.reachable_bytes;
  const findings = (list) => list.slice(0, 50).map((held, i) => finding(held, report, i < 2));
  const retained = (bytes) => [size(bytes), bar(bytes, report.reachable_bytes)];
  const waste = [
    ...report.duplicates.map((row) => ({
      name: `${row.holder}: copies of ${row.text == null ? `one ${row.class}` : `"${row.text}"`}`,
      instances: row.copies,
      wasted_bytes: row.wasted_bytes,
    })),
    ...report.sparse_collections.map((row) => ({ ...row, name: `${row.holder}: ${row.state} ${row.class}` })),
  ];
  return [
    pageTitle(title, subtitle),
    report.partial && h("p.card.warning", {}, "This dump is partial: the figures cover only what it holds."),
    ...(report.notes ?? []).map((note) => h("p.card.warning", {}, note)),
    figures([
      ["Live", size(report.reachable_bytes)],
      garbage > 0 && ["Garbage", size(garbage)],
      report.native_bytes > 0 && ["Native", size(report.native_bytes)],
      [words.things, count(objects)],
      [words.kinds, count(report.classes.length)],
      report.leaks.length > 0 && ["Leaked", count(report.leaks.reduce((sum, leak) => sum + leak.instances, 0))],
    ]),
    report.leaks.length > 0 && section("Leaks", null, findings(report.leaks)),
    section(
      words.suspects,
      null,
      report.suspects.length ? findings(report.suspects) : h("p.card.padded.muted", {}, "No one holder stands out."),
    ),
    report.tree && treemap(words.map, report.tree),
    searchableTable(
      words.kinds,
      [
        { title: words.kind, key: "name" },
        { title: words.things, key: "instances" },
        { title: words.own, key: "shallow_bytes", show: size },
        { title: words.all, key: "retained_bytes", show: retained },
      ],
      report.classes,
      "retained_bytes",
    ),
    waste.length > 0 &&
      searchableTable(
        "Waste",
        [
          { title: "Holder", key: "name" },
          { title: "Count", key: "instances" },
          { title: "Wasted", key: "wasted_bytes", show: size },
        ],
        waste,
        "wasted_bytes",
      ),
  ];
}

function comparisonPage(title, subtitle, diff) {
  const change = (spell) => (n) => h(n > 0 ? "span.grew" : "span.muted", {}, signed(n, spell));
  const columns = [
    { title: "Class", key: "name" },
    { title: "Objects", key: "instances" },
    diff.classes[0]?.new_instances != null && { title: "New", key: "new_instances" },
    { title: "Change in objects", key: "instances_delta", show: change(count) },
    { title: "Change in size", key: "bytes_delta", show: change(size) },
  ];
  return [
    pageTitle(title, subtitle),
    diff.partial && h("p.card.warning", {}, "A dump is partial: the figures cover only what it holds."),
    ...diff.warnings.map((warning) => h("p.card.warning", {}, `Note that ${warning}.`)),
    ...diff.notes.map((note) => h("p.card.warning", {}, note)),
    figures([
      ["Before", size(diff.total_bytes - diff.bytes_delta)],
      ["After", size(diff.total_bytes)],
      ["Change", signed(diff.bytes_delta, size)],
    ]),
    diff.holders.length > 0 &&
      searchableTable(
        "Who holds more",
        [
          { title: "Holder", key: "name" },
          { title: "Size", key: "retained_bytes", show: size },
          { title: "New entries", key: "entries_delta", show: (n) => (n == null ? "" : signed(n, count)) },
          { title: "Growth", key: "bytes_delta", show: change(size) },
        ],
        diff.holders,
        "bytes_delta",
      ),
    searchableTable("What changed", columns.filter(Boolean), diff.classes, "bytes_delta"),
  ];
}

function showStandaloneReport() {
  const { title, report } = JSON.parse(document.getElementById("data").textContent);
  put(document.querySelector("main"), reportPage(title, "A heap report by ddms-server", report));
}
