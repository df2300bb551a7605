// SQL on a dump. The query is in the address, so that its result can be linked to.

import { addressWith, goTo, option } from "../base/address.js";
import { h } from "../base/dom.js";
import { counted, sentence, shortened } from "../base/format.js";
import { retry } from "../base/requests.js";
import { muted, nothing, section, warning } from "../parts/layout.js";
import { List } from "../parts/lists.js";
import { code, objectLink } from "./links.js";

const LONGEST_CELL = 500;
const TABLES = [
  "objects(id, class, shallow_bytes, retained_bytes, dominator, reachable)",
  "refs(source, target, name, weak)",
  "entries(id, key, value)",
  "strings(id, text)",
  "scalars(id, text, number)",
  "roots(id, kind)",
  "classes(name, instances, shallow_bytes, retained_bytes)",
  '"any.Class"(id, a column for each field)',
];

export function sqlPage(dump) {
  const query = option("query")?.trim();
  if (dump.isFile) return dump.show(dump.ask({ question: "sql" }));
  const result = option("stopped")
    ? section("Result", null, nothing("The query was stopped."))
    : query && resultSection(dump, query);
  return [editor(dump, query ?? ""), result, examplesSection(dump)];
}

function editor(dump, query) {
  function onsubmit(event) {
    event.preventDefault();
    goTo(dump.address(["sql"], { query: event.target.elements.query.value }));
    if (event.target.elements.query.value.trim() === query) retry();
  }
  const onkeydown = ({ key, ctrlKey, metaKey, target }) =>
    key === "Enter" && (ctrlKey || metaKey) && target.form.requestSubmit();
  const placeholder = "select class, count(*) from objects group by 1 order by 2 desc";
  return h(
    "form.editor",
    { onsubmit },
    h(
      "textarea",
      {
        name: "query",
        rows: 5,
        spellcheck: "false",
        "aria-label": "Query",
        placeholder,
        onkeydown,
      },
      query,
    ),
    h(
      "div.actions",
      {},
      h("button.primary", {}, "Run"),
      muted("Ctrl+Enter runs it. The dialect is DuckDB's."),
    ),
  );
}

function resultSection(dump, query) {
  const list = new List("rows", { top: 50 });
  const asked = dump.ask({ question: "sql", query, skip: list.skip, top: list.top });
  const stop = asked.isWaiting && h("a.button", { href: addressWith({ stopped: 1 }) }, "Stop");
  const found = asked.value && muted(counted(asked.value.total, "row"));
  function table(rows, { columns, id_columns: ids, total, notes }) {
    const column = (name) => ({
      title: code(name),
      isNumber:
        !ids.includes(name) && rows.every((row) => row[name] === null || isNumber(row[name])),
      cell: (row) => cell(dump, row[name], ids.includes(name)),
    });
    return [
      notes.map((note) => warning(sentence(note))),
      total ? list.table(columns.map(column), rows, total) : nothing("No rows."),
    ];
  }
  return section("Result", [stop, found], dump.show(asked, table));
}

function isNumber(value) {
  return ["number", "bigint"].includes(typeof value);
}

function cell(dump, value, isId) {
  if (value === null) return muted("null");
  if (isId) {
    const id = `0x${value.toString(16)}`;
    return h("span.id", {}, objectLink(dump, id, id));
  }
  if (typeof value === "string" && dump.classOf(value) === value) {
    return h("a", { href: dump.classAddress(value) }, code(value)); // as a query must spell it
  }
  const withDigits = (key, part) => (typeof part === "bigint" ? String(part) : part);
  const text = typeof value === "object" ? JSON.stringify(value, withDigits) : String(value);
  return code(shortened(text, LONGEST_CELL));
}

function examplesSection(dump) {
  const example = ([title, query]) =>
    h("li", {}, h("a", { href: dump.address(["sql"], { query }) }, title));
  return section(
    "Examples and tables",
    null,
    h(
      "div.two-columns.card.padded",
      {},
      h("ul", {}, Object.entries(examples(dump)).map(example)),
      h(
        "ul",
        {},
        TABLES.map((table) => h("li", {}, code(table))),
      ),
    ),
  );
}

/** Two of them are about a class that has much of this dump. */
function examples(dump) {
  const isLibrary =
    /^(java|jdk|sun|android|builtins|system|ddms)\b|^\(|\[\]$|^(Object|Array|Function)$/;
  const classes = dump.analysis.value?.value.classes ?? [];
  const own =
    classes.find(({ name, instances }) => instances > 1 && !isLibrary.test(name)) ?? classes[0];
  const name = own && shortened(own.name, 60);
  return {
    "The largest objects that only the roots dominate": `select id, class, retained_bytes from objects
where reachable and dominator is null order by retained_bytes desc limit 20`,
    "The longest collections": `select id, class, count(*) as length from entries join objects using (id)
group by all order by length desc limit 20`,
    "Duplicate strings": `select text, count(*) as copies, min(id) as id from strings
group by 1 having copies > 1 order by copies * length(text) desc limit 20`,
    "Strings that hold a word": "select id, text from strings where text ilike '%error%'",
    ...(own && {
      [`The fields of ${name}`]: `select * from "${own.name.replaceAll('"', '""')}" limit 100`,
      [`Who refers to ${name}`]: `select o.class, count(*) as refs from objects t
join refs r on r.target = t.id join objects o on o.id = r.source
where t.class = '${own.name.replaceAll("'", "''")}' group by 1 order by 2 desc`,
    }),
  };
}
