// A table that can be sorted and searched, and shows a page more each time that it is asked.
"use strict";

/** A column is {title, key, show?}. The first holds the name, and the others numbers. */
function searchableTable(title, columns, rows, sortKey) {
  const PAGE = 12;
  const name = columns[0].key;
  const state = { key: sortKey, descending: true, most: PAGE };
  const body = h("tbody");
  const search = h("input", {
    type: "search",
    placeholder: "Search",
    "aria-label": `Search ${title.toLowerCase()}`,
    oninput: () => draw({ most: PAGE }),
  });
  const more = button("quiet.more", "", () => draw({ most: state.most * 4 }));
  const headings = columns.map(({ title, key }) => {
    const sort = () => draw({ key, descending: key === state.key ? !state.descending : key !== name });
    return h(key === name ? "th" : "th.number", { scope: "col" }, button("sort", title, sort));
  });

  function cell(row, { key, show = count }) {
    if (key === name) return h("td.name", {}, h("code", {}, printable(row[key])));
    return h("td.number", {}, show(row[key]));
  }

  function draw(change) {
    const { key, descending, most } = Object.assign(state, change);
    const wanted = search.value.trim().toLowerCase();
    const found = rows.filter((row) => row[name].toLowerCase().includes(wanted));
    const order = (a, b) => (a[key] < b[key] ? -1 : +(a[key] > b[key]));
    found.sort((a, b) => (descending ? order(b, a) : order(a, b)));
    const line = (row) => h("tr", {}, columns.map((column) => cell(row, column)));
    const nothing = h("tr", {}, h("td.muted", { colspan: columns.length }, "Nothing matches."));
    put(body, found.length ? found.slice(0, most).map(line) : nothing);
    more.hidden = found.length <= most;
    more.textContent = `Show more (${count(found.length - most)} left)`;
    const direction = descending ? "descending" : "ascending";
    columns.forEach((column, i) => (headings[i].ariaSort = column.key === key ? direction : null));
  }

  draw({});
  const table = h("table", {}, h("thead", {}, h("tr", {}, headings)), body);
  return section(title, search, h("div.card.scrolls", {}, table, more));
}
