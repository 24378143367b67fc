import { at, call, get } from '../api.js';
import { h } from '../dom.js';
import { list } from '../list.js';
import { badge, button, deleteButton, dialog, empty, facts, page, scopePicker, searchBox, toast, uploader } from '../parts.js';
import { t } from '../words.js';

/** @import { List } from '../list.js' */

/** @param {import('../parts.js').Visit} visit */
export function skills(visit) {
  const query = { scope: visit.params.get('scope'), q: '' }, operator = visit.me.role === 'operator';

  /** @param {string} name */
  async function details(name) {
    const { description, kind, files, body } = /** @type {Api.Skill} */ (await get(at`skills/${name}`, { scope: query.scope }));
    dialog(name, () => [h('p', {}, description), facts([[t('Kind'), badge(kind)], [t('Files'), files?.join(', ')]]), body && h('pre', {}, body)]);
  }

  /** @type {List<Api.Skill>} */
  const rows = list('skills', query, () => empty('skills', t('Nothing matches.')), [
    [t('Name'), ({ name, description, problem }) =>
      problem ? [h('b', {}, name), h('small', 'bad', problem)] : [button(name, () => details(name), 'name'), h('small', {}, description)]],
    [t('Kind'), skill => badge(skill.problem ? 'broken' : skill.kind), 'fit'],
    ['', ({ name, kind }) => (kind === 'own' || kind === 'shared' && operator) &&
      deleteButton(name, () => call('DELETE', at`skills/${name}`, { scope: query.scope }).then(rows.reload))],
  ]);
  return page(t('Skills'), t('Instructions that the agent loads when a job calls for them.'), [
    searchBox(t('Search'), words => {
      query.q = words;
      rows.reload();
    }),
    scopePicker(visit, query, rows.reload),
    operator && uploader(async file => {
      toast(/** @type {Api.Answer} */ (await call('POST', 'skills', { filename: file.name }, file)).text);
      await rows.reload();
    }, '.zip,.tar,.gz,.tgz,.md'),
  ], rows.element);
}
