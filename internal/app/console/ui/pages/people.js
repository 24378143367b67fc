import { address, at, call } from '../api.js';
import { h } from '../dom.js';
import { list } from '../list.js';
import { badge, button, destroy, empty, page, toast } from '../parts.js';
import { t } from '../words.js';

/** @import { List } from '../list.js' */

export function people() {
  /** @param {string} id @param {'allow' | 'revoke'} action */
  async function change(id, action) {
    toast(/** @type {Api.Answer} */ (await call('POST', at`people/${id}/${action}`)).text);
    await rows.reload();
  }
  /** @type {List<Api.Person>} */
  const rows = list('people', {}, () => empty('people', t('Nobody has written yet.')), [
    [t('Person or group'), ({ id, linked }) => [h('b', {}, id), h('small', {}, linked?.join(', '))]],
    [t('Data'), ({ id }) => h('div', 'row', Object.entries({ tasks: t('Tasks'), files: t('Files'), memory: t('Memory') })
      .map(([name, title]) => h('a', { href: address(`#/${name}`, { scope: id }) }, title)))],
    [t('Role'), person => badge(person.revoked ? 'revoked' : person.role), 'fit'],
    ['', ({ id, role }) => role === 'stranger'
      ? button(t('Admit'), () => change(id, 'allow'))
      : role === 'member' && destroy(t('Revoke'), t('Shut {0} out? Their data stays.', id), () => change(id, 'revoke'))],
  ]);
  const id = h('input', { placeholder: 'telegram:12345', 'aria-label': t('Person or group'), required: true });
  const admit = button(t('Admit'), () => id.reportValidity() && change(id.value.trim(), 'allow').then(() => id.value = ''), 'primary', 'plus');
  id.onkeydown = event => void (event.key === 'Enter' && !event.isComposing && admit.click());
  return page(t('People'), t('Who may talk to the bot.'), [id, admit], rows.element);
}
