// Every string reaches the page as a text node or an attribute's value, never as markup.

export const byId = (id) => document.getElementById(id);

/** `element("a.link.wide", {href}, "text", child)`. Null, undefined and false children are left out. */
export function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child != null && child !== false));
  return node;
}

const shown = new WeakMap();

/** Replace a node's children only if they differ, so that selected text and open details survive a refresh. */
export function show(id, ...children) {
  const [node, next] = [byId(id), element("div", children.flat())];
  if (shown.get(node)?.isEqualNode(next)) return;
  shown.set(node, next.cloneNode(true));
  const focused = node.contains(document.activeElement) && document.activeElement.href;
  node.replaceChildren(...next.childNodes);
  [...node.querySelectorAll("a")].find((link) => link.href === focused)?.focus();
}

export function say(id, text) {
  show(id, text);
  byId(id).hidden = !text;
}
