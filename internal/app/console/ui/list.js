// Tables, and lists that the daemon hands over a page at a time.
import { get } from './api.js';
import { fill, h } from './dom.js';
import { button, failure, loading } from './parts.js';
import { t } from './words.js';

/** @import { Child } from './dom.js' */
/** @import { Items, Query } from './api.js' */
/**
 * @template T
 * @typedef {[title: string, cell: (item: T) => Child | Child[], look?: 'fit']} Column the one with buttons has no title
 */
/** @template T @typedef {{element: HTMLElement, reload: () => Promise<void>}} List */

/** @template T @param {Column<T>[]} columns @param {T} item */
export const row = (columns, item) =>
  h('tr', {}, columns.map(([title, cell, look]) => title
    ? h('td', { class: look, 'data-label': look && title }, cell(item))
    : h('td', 'fit', h('div', 'row', cell(item)))));

/** @template T @param {Column<T>[]} columns @param {T[]} items */
export const table = (columns, items) => h('table', 'list',
  h('thead', {}, h('tr', {}, columns.map(([title]) => h('th', { scope: 'col' }, title || h('span', 'unseen', t('Actions')))))),
  h('tbody', {}, items.map(item => row(columns, item))));

/**
 * @template T
 * @param {string} path
 * @param {Query} query read at each load
 * @param {() => Node} blank what shows when there is nothing
 * @param {Column<T>[]} columns
 * @returns {List<T>}
 */
export function list(path, query, blank, columns) {
  const element = h('div', { class: 'card', tabindex: -1 }, loading());
  let loads = 0, shown = 0;

  /** @param {T[]} items those before this page @param {string} [after] @param {number} [least] fetch on until there are this many */
  async function load(items, after, least = 0) {
    const mine = ++loads;
    do {
      /** @type {Items<T>} */
      const page = await get(path, { ...query, after, limit: 50 });
      [items, after] = [[...items, ...page.items], page.next];
    } while (after && items.length < least);
    if (mine !== loads) return; // a slow answer must not replace a later one
    if (element.contains(document.activeElement)) element.focus({ preventScroll: true });
    shown = items.length;
    fill(element, shown ? table(columns, items) : blank(), after && h('div', 'more', button(t('Show more'), () => load(items, after))));
  }

  /** @returns {Promise<void>} */
  const reload = () => load([], undefined, shown).catch(error => fill(element, failure(error, reload)));
  reload();
  return { element, reload };
}
