import { call } from '../api.js';
import { h } from '../dom.js';
import { list } from '../list.js';
import { button, destroy, empty, page, toast } from '../parts.js';
import { moment, t } from '../words.js';

/** @import { List } from '../list.js' */

export function undelivered() {
  /** @type {List<Api.Undelivered>} */
  const rows = list('undelivered', {}, () => empty('undelivered', t('No message has been given up.')), [
    [t('Messages'), ({ chat, parts }) => [h('b', {}, chat), h('ul', 'trace', parts.map(({ at, text, file, cause }) =>
      h('li', {}, h('p', 'lines', text), file && h('p', {}, t('The file {0}, which is no longer kept', file)), h('small', 'bad', `${moment(at)} · ${cause}`))))]],
    ['', ({ chat, parts }) => [
      parts.some(part => part.text || part.file) && button(t('Send again'), async () => {
        await call('POST', 'undelivered/retry', { chat });
        toast(t('They are queued again.'));
        await rows.reload();
      }),
      destroy(t('Delete'), t('Delete the undelivered messages for {0}?', chat), () => call('DELETE', 'undelivered', { chat }).then(rows.reload), 'trash'),
    ]],
  ]);
  return page(t('Undelivered'), t('Messages that a platform would not take.'), [], rows.element);
}
