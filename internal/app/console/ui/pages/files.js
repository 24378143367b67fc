import { call, get, url } from '../api.js';
import { h, icon } from '../dom.js';
import { list } from '../list.js';
import { confirmed, deleteButton, empty, page, scopePicker, toast, uploader } from '../parts.js';
import { bytes, moment, t } from '../words.js';

/** @import { List } from '../list.js' */

/** @param {import('../parts.js').Visit} visit */
export function files(visit) {
  const query = { scope: visit.params.get('scope') };
  /** @type {List<Api.File>} */
  const rows = list('files', query, () => empty('files', t('This workspace is empty.')), [
    [t('Name'), ({ path }) => h('a', { class: 'name', href: url('file', { ...query, path }), download: path.split('/').at(-1) }, icon('file'), path)],
    [t('Size'), file => bytes(file.size), 'fit'],
    [t('Updated'), file => moment(file.modified), 'fit'],
    ['', ({ path }) => deleteButton(path, () => call('DELETE', 'file', { ...query, path }).then(rows.reload))],
  ]);

  /** @param {string} path @param {string} [after] @returns {Promise<boolean>} */
  async function exists(path, after) {
    const { items, next } = /** @type {import('../api.js').Items<Api.File>} */ (await get('files', { ...query, after, limit: 500 }));
    return items.some(file => file.path === path) || !!next && exists(path, next);
  }

  return page(t('Files'), t('The workspace in which the agent reads and writes.'), [scopePicker(visit, query, rows.reload), uploader(async file => {
    const path = file.name;
    if (await exists(path) && !await confirmed(t('Replace'), t('“{0}” exists. Replace it?', path))) return;
    await call('PUT', 'file', { ...query, path }, file);
    toast(t('{0} is saved.', path));
    await rows.reload();
  })], rows.element);
}
