// Memory that may not be needed.

import { count, size } from "../base/format.js";
import { muted, nothing, section } from "../parts/layout.js";
import { List } from "../parts/lists.js";
import { classLink, code, objectLink } from "./links.js";

const HOLDER = { title: "Held by", isExtra: true, cell: ({ holder }) => code(holder) };
const WASTED = { title: "Wasted", isNumber: true, cell: (row) => size(row.wasted_bytes) };

export function wastePage(dump) {
  const copy = ({ id, text, class: name }) =>
    objectLink(dump, id, text == null ? dump.titleOf(name) : `"${text}"`);
  const collection = ({ id, state, class: name }) => [
    `${state} `,
    classLink(dump, name),
    " · ",
    objectLink(dump, id, "one of them"),
  ];
  return dump.show(dump.analysis, (analysis) => [
    wasteSection("Copies", "copies", analysis.duplicates, [
      { title: "Copies of", cell: copy },
      HOLDER,
      { title: "Copies", isNumber: true, cell: ({ copies }) => count(copies) },
      WASTED,
    ]),
    analysis.shows_capacity &&
      wasteSection("Empty and oversized collections", "collections", analysis.sparse_collections, [
        { title: "Collection", cell: collection },
        HOLDER,
        { title: "Count", isNumber: true, cell: ({ instances }) => count(instances) },
        WASTED,
      ]),
  ]);
}

function wasteSection(title, name, rows, columns) {
  if (!rows) return section(title, null, nothing("Unknown, since the dump is redacted."));
  if (!rows.length) return section(title, null, nothing("None were found."));
  const table = new List(name).table(columns, rows, rows.length);
  return section(title, muted(`The ${rows.length} that waste most`), table);
}
