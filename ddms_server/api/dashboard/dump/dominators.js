// The dominator tree, opened at any branch: as a treemap, and as a list that leaves nothing out.

import { goTo, numberOption, option } from "../base/address.js";
import { h } from "../base/dom.js";
import { count, size } from "../base/format.js";
import { contentWidth } from "../base/screen.js";
import { muted, nothing, section, sizeWithBar } from "../parts/layout.js";
import { List } from "../parts/lists.js";
import { code, itemLink, retainedSize } from "./links.js";
import { branchLabel, treemap } from "./treemap.js";

export function dominatorsPage(dump) {
  const [object, levels] = [option("at"), numberOption("levels")];
  const [parts, members] = [new List("parts"), new List("members")];
  const pageOf = ({ skip, top }) => dump.ask({ question: "dominators", object, levels, skip, top });
  const asked = pageOf(parts);
  const above = asked.value?.value.trail.at(-1);
  const onkeydown = ({ key }) => key === "Escape" && above && goTo(dump.branchAddress(above));
  const content = dump.show(asked, (opened) => [
    mapSection(dump, opened),
    partsSection(dump, opened, parts),
    opened.branch.instances > 1 &&
      !dump.isFile &&
      section(
        "The objects of this group, largest first",
        null,
        dump.show(pageOf(members), (page) =>
          members.table(memberColumns(dump), page.members, opened.branch.instances),
        ),
      ),
  ]);
  return h("div", { onkeydown }, content);
}

function mapSection(dump, { trail, branch }) {
  const crumb = (each) => h("a", { href: dump.branchAddress(each) }, branchLabel(dump, each));
  const isCut = trail.length > 0 && trail[0].id !== "0x0";
  const crumbs = h(
    "nav.crumbs",
    { "aria-label": "What dominates it" },
    isCut && [h("a", { href: dump.address(["dominators"]) }, "all"), h("span", {}, "…")],
    trail.map(crumb),
    h("strong", { "aria-current": "true" }, branchLabel(dump, branch)),
  );
  const own =
    branch.id !== "0x0" &&
    branch.instances === 1 &&
    h("a", { href: dump.objectAddress(branch.id) }, "Show this object");
  const box = { width: contentWidth(), height: branch.children.length ? 440 : 60 };
  return section(
    `${size(branch.retained_bytes)} retained`,
    [own, muted("Choose a box to open it; Esc goes up")],
    h("div.card.padded", {}, crumbs, treemap(dump, branch, box)),
  );
}

function partsSection(dump, { branch, parts, part_count: total }, list) {
  const name = (part) => h("a", { href: dump.branchAddress(part) }, code(dump.titleOf(part.class)));
  const details = (part) =>
    part.instances > 1
      ? h("a", { href: dump.classAddress(part.class) }, "Class")
      : h("a", { href: dump.objectAddress(part.id) }, "Object");
  const columns = [
    { title: "Open", cell: name },
    { title: "Held by", isExtra: true, cell: ({ via }) => muted(code(via)) },
    { title: "Objects", isNumber: true, cell: (part) => count(part.instances) },
    {
      title: "Retained",
      isNumber: true,
      cell: (part) => sizeWithBar(part.retained_bytes, branch.retained_bytes),
    },
    { title: "Details", isUnnamed: true, kind: "row-actions", cell: details },
  ];
  const title = dump.isFile ? "The largest of what it dominates" : "What it dominates";
  return section(title, null, total ? list.table(columns, parts, total) : nothing("Nothing else."));
}

function memberColumns(dump) {
  const open = ({ id }) => h("a", { href: dump.branchAddress({ id, levels: 0 }) }, "Open");
  return [
    { title: "Object", cell: (item) => itemLink(dump, item) },
    { title: "Retained", isNumber: true, cell: retainedSize },
    { title: "Actions", isUnnamed: true, kind: "row-actions", cell: open },
  ];
}
