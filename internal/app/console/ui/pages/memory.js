import { call } from '../api.js';
import { h } from '../dom.js';
import { list } from '../list.js';
import { badge, button, deleteButton, dialog, empty, page, scopePicker, searchBox } from '../parts.js';
import { moment, t } from '../words.js';

/** @import { List } from '../list.js' */

/** @param {import('../parts.js').Visit} visit */
export function memory(visit) {
  const query = { scope: visit.params.get('scope'), q: '' };

  /** @param {Api.Memory} memory */
  function edit({ id, text }) {
    const field = h('textarea', { rows: 5, 'aria-label': t('Memory'), autofocus: true }, text);
    dialog(t('Edit'), close => [field, h('div', 'row end', button(t('Cancel'), close), button(t('Save'), async () => {
      await call('PUT', 'memory', { scope: query.scope, id }, { text: field.value });
      close();
      await rows.reload();
    }, 'primary'))], '');
  }

  /** @type {List<Api.Memory>} */
  const rows = list('memories', query, () => empty('memory', query.q ? t('Nothing matches.') : t('Nothing is remembered here yet.')), [
    [t('Memory'), ({ text, name, category, of }) => [h('p', 'lines', text), h('small', {}, [name, category, of].filter(Boolean).join(' · '))]],
    [t('Kind'), memory => badge(memory.kind), 'fit'],
    [t('Updated'), memory => moment(memory.at), 'fit'],
    ['', memory => [
      button(t('Edit'), () => edit(memory)),
      deleteButton(memory.text, () => call('DELETE', 'memory', { scope: query.scope, id: memory.id }).then(rows.reload)),
    ]],
  ]);
  return page(t('Memory'), t('What Magpie remembers from one conversation to the next.'), [searchBox(t('Search'), words => {
    query.q = words;
    rows.reload();
  }), scopePicker(visit, query, rows.reload)], rows.element);
}
