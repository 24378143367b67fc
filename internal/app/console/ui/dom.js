// Builds elements. A string always becomes text, never markup.

/** @typedef {Node | string | number | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */

/** @param {(Child | Child[])[]} children */
const nodes = children => children.flat().flatMap(child => child instanceof Node ? child : child || child === 0 ? String(child) : []);

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes a function listens for the event of that name
 * @param {(Child | Child[])[]} children
 */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') element.addEventListener(name, value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? '' : String(value));
  }
  element.append(...nodes(children));
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes | string} [attributes] a string is the class
 * @param {...(Child | Child[])} children
 */
export function h(tag, attributes = {}, ...children) {
  return build(document.createElement(tag), typeof attributes === 'string' ? { class: attributes } : attributes, children);
}

/** @param {string} tag @param {Attributes} attributes @param {...(Child | Child[])} children */
export function svg(tag, attributes, ...children) {
  return build(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

/** @param {Element} element @param {...(Child | Child[])} children */
export function fill(element, ...children) {
  element.replaceChildren(...nodes(children));
}

/**
 * The one place where a string is read as markup.
 * @param {string} html what the server has rendered from Markdown, and nothing else
 */
export function prose(html) {
  const element = h('div', 'prose');
  element.innerHTML = html;
  return element;
}

const icons = {
  chat: 'M4 5h16v11H10l-4 4v-4H4z',
  overview: 'M4 20h16M7 16v-5m5 5V5m5 11V9',
  conversations: 'M3 4h13v9H8l-3 3v-3H3zm16 5h2v9h-2v3l-3-3h-5v-2',
  tasks: 'M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18zm0 4v5l3 2',
  undelivered: 'M3 6h18v13H3zm0 1 9 7 9-7',
  files: 'M3 5h6l2 3h10v11H3z',
  file: 'M6 3h8l4 4v14H6zm8 0v4h4',
  memory: 'M6 3h12v18l-6-5-6 5z',
  genes: 'M7 3c0 9 10 9 10 18M17 3c0 9-10 9-10 18M8 6h8M8 18h8',
  skills: 'M13 3 5 14h6l-1 7 9-11h-7z',
  components: 'M12 3 4 7v10l8 4 8-4V7zM4 7l8 4 8-4m-8 4v10',
  people: 'M12 4a4 4 0 1 0 0 8 4 4 0 0 0 0-8zM4 21c1-8 15-8 16 0',
  log: 'M4 7l5 5-5 5m8 1h8',
  menu: 'M4 7h16M4 12h16M4 17h16',
  plus: 'M12 5v14M5 12h14',
  close: 'M6 6l12 12M18 6 6 18',
  attach: 'M19 11l-7 8a5 5 0 0 1-7-7l8-8a3.3 3.3 0 0 1 5 5l-8 8a1.6 1.6 0 0 1-2-3l7-7',
  send: 'M12 19V5m-6 6 6-6 6 6',
  stop: 'M7 7h10v10H7z',
  upload: 'M12 15V4M8 8l4-4 4 4M4 15v5h16v-5',
  download: 'M12 4v11m-4-4 4 4 4-4M4 15v5h16v-5',
  trash: 'M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13',
  alert: 'M12 4 2 20h20zm0 6v4m0 3v.1',
  leave: 'M10 4H5v16h5m5-12 4 4-4 4m4-4H9',
};

/** @typedef {keyof typeof icons} Icon */

/** @param {Icon} name */
export const icon = name => svg('svg', { class: 'icon', viewBox: '0 0 24 24', 'aria-hidden': 'true' }, svg('path', { d: icons[name] }));
