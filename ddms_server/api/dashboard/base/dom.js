// Making elements, and bringing the page in line with them.
//
// A view is a function that returns new elements. `patchChildren` copies their differences into the
// page, so that the focus, a selection and half-typed text outlive each drawing. Text only ever
// becomes text nodes, never markup.

/** `h("p.note", {title: "..."}, "text")` is a paragraph of the class `note`.
 *
 * Children may be nested in arrays; null and false are left out. An attribute `key` tells an
 * element from its siblings when their order changes.
 */
export function h(selector, attributes = {}, ...children) {
  return make("http://www.w3.org/1999/xhtml", selector, attributes, children);
}

export function svg(selector, attributes = {}, ...children) {
  return make("http://www.w3.org/2000/svg", selector, attributes, children);
}

function make(namespace, selector, attributes, children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElementNS(namespace, tag);
  if (classes.length) element.classList.add(...classes);
  element.handlers = {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value == null) continue;
    // A handler's result is dropped, since false would cancel the event.
    if (name.startsWith("on")) element.handlers[name] = (event) => void value(event);
    else if (name === "style") Object.assign(element.style, value);
    else element.setAttribute(name === "key" ? "data-key" : name, value);
  }
  for (const child of nodesOf(children)) element.append(child);
  return Object.assign(element, element.handlers);
}

function nodesOf(children) {
  return [children]
    .flat(Infinity)
    .filter((child) => child != null && child !== false && child !== "")
    .map((child) => (child instanceof Node ? child : new Text(child)));
}

export function patchChildren(parent, children) {
  const unused = Map.groupBy(parent.childNodes, identity);
  const wanted = nodesOf(children).map((node) => {
    const shown = unused.get(identity(node))?.shift();
    return shown ? patch(shown, node) : node;
  });
  for (const node of [...unused.values()].flat()) node.remove();
  wanted.forEach((node, index) => {
    const inItsPlace = parent.childNodes[index] ?? null;
    if (inItsPlace !== node) parent.insertBefore(node, inItsPlace);
  });
}

function identity(node) {
  return `${node.nodeName} ${node.dataset?.key ?? node.classList?.[0] ?? ""}`;
}

function patch(shown, wanted) {
  if (shown instanceof Text) {
    if (shown.data !== wanted.data) shown.data = wanted.data;
    return shown;
  }
  patchField(shown, wanted);
  if (shown instanceof HTMLDetailsElement) wanted.open = shown.open;
  for (const name of shown.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) === value) continue;
    if (name === "style")
      shown.style.cssText = value; // the page's policy forbids the attribute
    else shown.setAttribute(name, value);
  }
  for (const name in shown.handlers) shown[name] = null;
  Object.assign(shown, wanted.handlers, { handlers: wanted.handlers });
  patchChildren(shown, [...wanted.childNodes]);
  return shown;
}

/** What the user has typed stays, unless the view itself has changed the field's value. */
function patchField(shown, wanted) {
  if (shown.type === "checkbox") shown.checked = wanted.checked;
  else if (shown.defaultValue !== wanted.defaultValue && shown.value !== wanted.defaultValue) {
    shown.value = wanted.defaultValue;
  }
}
