// Builds and updates the page. A string only ever becomes a text node or an attribute's value, so
// nothing that a client wrote can become markup.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | (Leaf | (Leaf | Leaf[])[])[]} Content */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: Event) => void)>} Attributes */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {Content[]} content
 */
export function h(tag, attributes = {}, ...content) {
  return fill(document.createElement(tag), attributes, content);
}

/** @param {string} tag @param {Attributes} attributes @param {Content[]} content */
export function svg(tag, attributes, ...content) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, content);
}

/**
 * @template {Element} E
 * @param {E} element @param {Attributes} attributes @param {Content[]} content
 */
function fill(element, attributes, content) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") {
      Object.assign(element, { [name]: value });
    } else if (value !== undefined && value !== false) {
      element.setAttribute(name, value === true ? "" : String(value));
    }
  }
  for (const node of nodes(content)) element.append(node);
  return element;
}

/** @param {Content[]} content @returns {Node[]} */
function nodes(content) {
  return content.flat(3).flatMap((it) => {
    if (it === false || it === null || it === undefined) return [];
    return it instanceof Node ? it : document.createTextNode(String(it));
  });
}

/**
 * Makes `parent` show `content`, and touches only what differs. So focus, selections and scroll
 * positions outlast an update.
 * @param {Node} parent @param {Content[]} content
 */
export function patch(parent, ...content) {
  reconcile(parent, nodes(content));
}

/** @param {Node} parent @param {Node[]} wanted */
function reconcile(parent, wanted) {
  const present = [...parent.childNodes];
  wanted.forEach((next, place) => {
    const old = present[place];
    if (!old) {
      parent.appendChild(next);
    } else if (old.nodeName !== next.nodeName) {
      old.replaceWith(next);
    } else if (old instanceof Element && next instanceof Element) {
      update(old, next);
    } else if (old.nodeValue !== next.nodeValue) {
      old.nodeValue = next.nodeValue;
    }
  });
  present.slice(wanted.length).forEach((it) => it.remove());
}

/** @param {Element} old @param {Element} next */
function update(old, next) {
  for (const name of old.getAttributeNames()) {
    if (!next.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  if (old instanceof HTMLElement && next instanceof HTMLElement) old.onclick = next.onclick;
  reconcile(old, [...next.childNodes]);
}

/** An element of index.html. @param {string} selector */
export function find(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}
