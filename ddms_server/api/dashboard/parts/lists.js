// Tables that are sorted, searched and paged through the address.

import { addressWith, numberOption, option, replaceAddress } from "../base/address.js";
import { h } from "../base/dom.js";
import { count } from "../base/format.js";
import { redraw } from "../base/screen.js";
import { muted, nothing, section } from "./layout.js";

const PAGE = 25;

/** One list on a page. Its options in the address begin with its `name`. */
export class List {
  #isOrderChosen;

  constructor(name, { top = PAGE, order = null, descending = true } = {}) {
    this.name = name;
    this.top = top;
    this.skip = numberOption(`${name}.skip`);
    const [chosen, direction] = option(`${name}.order`)?.split(":") ?? [];
    this.order = chosen ?? order;
    this.descending = chosen ? direction === "down" : descending;
    this.#isOrderChosen = Boolean(chosen);
  }

  /** Orders it by its rows' `match` with a search, unless the reader has chosen an order. */
  putBestMatchFirst() {
    if (!this.#isOrderChosen) Object.assign(this, { order: "match", descending: false });
  }

  /** One page of a list of `total` rows.
   *
   * A column has a `title` and a `cell(row)`. One with an `order` can be sorted by, and one that
   * `isNumber` is set to the right. A narrow screen leaves out those that are `isExtra`.
   */
  table(columns, rows, total, keyOf = () => null) {
    const shown = columns.filter(Boolean);
    const cell = (column, row) => h(`td${classesOf(column)}`, {}, column.cell(row));
    const line = (row) =>
      h(
        "tr",
        { key: keyOf(row) },
        shown.map((column) => cell(column, row)),
      );
    const head = h(
      "thead",
      {},
      h(
        "tr",
        {},
        shown.map((column) => this.#heading(column)),
      ),
    );
    const table = h("table", {}, head, h("tbody", {}, rows.map(line)));
    return h("div.list.card", {}, h("div.scrolls", {}, table), this.pager(rows.length, total));
  }

  /** It says what is left out, and is absent if nothing is. */
  pager(shown, total) {
    if (!this.skip && shown >= total) return null;
    const lastSkip = Math.max(Math.ceil(total / this.top) - 1, 0) * this.top;
    const step = (label, skip, isPossible) => {
      const href = addressWith({ [`${this.name}.skip`]: isPossible ? skip : this.skip });
      const attributes = {
        href,
        "aria-disabled": !isPossible && "true",
        "data-focus-name": `${this.name} ${label}`,
      };
      return h("a.button.quiet", attributes, label);
    };
    const range = shown ? `${count(this.skip + 1)}–${count(this.skip + shown)}` : "None";
    return h(
      "nav.pager",
      { "aria-label": `Pages of ${this.name}` },
      muted(`${range} of ${count(total)}`),
      step("First", 0, this.skip > 0),
      step("Previous", Math.min(Math.max(this.skip - this.top, 0), lastSkip), this.skip > 0),
      step("Next", this.skip + this.top, this.skip < lastSkip),
      step("Last", lastSkip, this.skip < lastSkip),
    );
  }

  /** For rows that are all here: this page of them, in this order. */
  pageOf(rows) {
    return this.sorted(rows).slice(this.skip, this.skip + this.top);
  }

  sorted(rows) {
    const [key, sign] = [this.order, this.descending ? -1 : 1];
    const compare = (a, b) => sign * (a[key] < b[key] ? -1 : Number(a[key] > b[key]));
    return key ? rows.toSorted(compare) : rows;
  }

  #heading(column) {
    const tag = `th${classesOf(column)}`;
    const title = column.isUnnamed ? h("span.unseen", {}, column.title) : column.title;
    if (!column.order) return h(tag, { scope: "col" }, title);
    const isSorted = column.order === this.order;
    const goesDown = isSorted ? !this.descending : Boolean(column.isNumber);
    const href = addressWith({
      [`${this.name}.order`]: `${column.order}:${goesDown ? "down" : "up"}`,
      [`${this.name}.skip`]: 0,
    });
    const sorted = isSorted && (this.descending ? "descending" : "ascending");
    const link = h("a", { href, "data-focus-name": `${this.name} by ${column.order}` }, title);
    return h(tag, { scope: "col", "aria-sort": sorted }, link);
  }
}

function classesOf({ isNumber, isExtra, kind }) {
  return [kind ?? (isNumber ? "number" : "text"), isExtra && "extra"]
    .filter(Boolean)
    .map((name) => `.${name}`)
    .join("");
}

/** A field for the option `name`. Typing in it turns the `lists` back to their first pages. */
export function searchField(name, label, lists) {
  const firstPages = Object.fromEntries(lists.map((list) => [`${list}.skip`, 0]));
  function oninput({ target }) {
    replaceAddress(addressWith({ [name]: target.value, ...firstPages }));
    redraw();
  }
  const value = option(name) ?? "";
  return h("input", { type: "search", placeholder: label, "aria-label": label, value, oninput });
}

/** The rows in whose `textOf(row)` each word of the search `name` is found. */
export function matching(name, rows, textOf) {
  const words = (option(name) ?? "").toLowerCase().split(/\s+/);
  return rows.filter((row) => words.every((word) => textOf(row).toLowerCase().includes(word)));
}

/** Returns 0 if a word of the search `name` is one of `texts`, 1 if it starts one, and else 2. */
function rankOf(name, texts) {
  const words = option(name).toLowerCase().trim().split(/\s+/);
  const lowered = texts.map((text) => text.toLowerCase());
  if (words.some((word) => lowered.includes(word))) return 0;
  return words.some((word) => lowered.some((text) => text.startsWith(word))) ? 1 : 2;
}

/** A section with a table of rows that are all here, which is searched by their `textsOf(row)`.
 *
 * It has a search field once there are `searchedFrom` rows.
 */
export function searchableTable(title, list, columns, rows, options = {}) {
  const { textsOf = (row) => [row.name], searchedFrom = 11 } = options;
  const search = `${list.name}.search`;
  let found = matching(search, rows, (row) => textsOf(row).join(" "));
  if (option(search)?.trim()) {
    found = list.sorted(found).map((row) => ({ ...row, match: rankOf(search, textsOf(row)) }));
    list.putBestMatchFirst();
  }
  const isSearched = rows.length >= searchedFrom || option(search);
  return section(
    title,
    isSearched && searchField(search, `Search ${list.name}`, [list.name]),
    found.length ? list.table(columns, list.pageOf(found), found.length) : nothing("None."),
  );
}
