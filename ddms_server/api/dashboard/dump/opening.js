// Opening whatever a command has printed: an id, a class, a static or the name of a finding.

import { currentPath, goTo, option } from "../base/address.js";
import { h } from "../base/dom.js";
import { failed } from "../parts/layout.js";
import { classNamesSection, classPage } from "./classes.js";
import { objectPage } from "./object.js";

const ID = /^(0x[\da-f]+|@?\d+)$/i;

export function openingBox(dump) {
  function onsubmit(event) {
    event.preventDefault();
    const name = event.target.elements.what.value.trim();
    if (name) goTo(dump.address(["open"], { name }));
  }
  const label = "Open an id or a name";
  const value = currentPath().at(-1) === "open" ? option("name") : "";
  const field = { type: "search", name: "what", placeholder: label, "aria-label": label, value };
  return h("form.opening", { onsubmit }, h("input", { ...field, spellcheck: "false" }));
}

/** Return the page of the class or the object that the address names, or a choice of classes. */
export function openedPage(dump) {
  const name = option("name");
  if (!name) return failed("the address names nothing to open");
  if (ID.test(name)) return objectPage(dump, name);
  return dump.show(dump.ask({ question: "classes", class: name }), (classes) => {
    if (classes.length > 1) return classNamesSection(dump, "Classes of that name", classes);
    if (!classes.length) return objectPage(dump, name);
    // Only the analysis says whether the class has objects, or just its statics.
    const [meant] = classes;
    return dump.show(dump.analysis, () =>
      dump.classOf(meant) ? classPage(dump, meant) : objectPage(dump, meant),
    );
  });
}
