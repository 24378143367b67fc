import { address, get } from '../api.js';
import { fill, h } from '../dom.js';
import { list } from '../list.js';
import { badge, button, empty, page, searchBox, select } from '../parts.js';
import { dollars, moment, number, t } from '../words.js';

/** @import { List } from '../list.js' */
/** @import { Items } from '../api.js' */

/** @param {import('../parts.js').Visit} visit */
export function conversations({ params }) {
  const session = params.get('session');
  if (session) return transcript(session, params.get('number') ?? '');
  const query = { prefix: '' };
  /** @type {List<Api.Session>} */
  const rows = list('sessions', query, () => empty('conversations', t('There are no conversations here.')), [
    [t('Chat'), ({ id, title, busy }) => [
      h('a', { class: 'name', href: address('#/conversations', { session: id }) }, title || t('Untitled')), ' ', busy && badge('busy'), h('small', {}, id),
    ]],
    [t('Conversations'), session => session.conversations, 'fit'],
    [t('Updated'), session => moment(session.updated), 'fit'],
  ]);
  return page(t('Conversations'), t('What was said on every channel, and the steps behind each answer.'), [searchBox(t('Channel or chat id'), prefix => {
    query.prefix = prefix;
    rows.reload();
  })], rows.element);
}

/** @param {string} session @param {string} conversation its number, or nothing for the current one */
async function transcript(session, conversation) {
  const { items } = /** @type {Items<Api.Conversation>} */ (await get('conversations', { session, limit: 500 }));
  const shown = items.find(item => conversation ? String(item.number) === conversation : item.current);
  const body = h('div', { class: 'stack', tabindex: -1 });

  /** @param {Api.Entry[]} later @param {string} [after] */
  async function load(later, after) {
    const { items, next } = /** @type {Items<Api.Entry>} */ (await get('transcript', { session, conversation, after }));
    const entries = [...items, ...later];
    /** @type {Api.Entry[][]} */
    const turns = [];
    for (const entry of entries) {
      if (entry.opens || !turns.length) turns.push([]);
      turns.at(-1)?.push(entry);
    }
    fill(body, next && button(t('Show earlier messages'), () => load(entries, next).then(() => body.focus())),
      turns.length ? turns.map(turn) : h('div', 'card', empty('conversations', t('Nothing has been said yet.'))));
  }
  await load([]);

  return page(shown?.title || t('Untitled'), h('span', {}, h('a', { href: '#/conversations' }, t('Conversations')), ` / ${session}`), [
    items.length > 1 && select(t('Conversations'), items.map(({ number, title }) => [String(number), `${number} · ${title || t('Untitled')}`]),
      String(shown?.number), number => location.hash = address('#/conversations', { session, number })),
  ], body);
}

/** @param {Api.Entry[]} entries */
function cost(entries) {
  /** @param {keyof Api.Usage} field */
  const sum = field => entries.reduce((total, entry) => total + (entry.usage?.[field] ?? 0), 0);
  return t('{0} tokens in, {1} out', number(sum('input')), number(sum('output'))) + (sum('micros') ? ` · ${dollars(sum('micros'))}` : '');
}

/** @param {Api.Entry[]} entries */
function turn(entries) {
  const [first] = entries, last = entries[entries.length - 1];
  const question = first.text?.replace(/^\[Now: .*\]\n/, ''); // the trace keeps the clock that the model was told
  return h('article', 'card padded stack',
    h('div', {}, h('small', {}, [first.account, moment(first.at)].filter(Boolean).join(' · ')), first.role === 'user' && h('p', 'lines asked', question)),
    h('details', {}, h('summary', 'soft', t('Trace'), ' · ', t('Tool calls: {0}', entries.flatMap(entry => entry.calls ?? []).length), ' · ', cost(entries)),
      h('ol', 'trace', entries.map((entry, i) => step(entry, entries.slice(0, i).findLast(earlier => earlier.calls))))),
    last.role === 'assistant' && last.text && h('p', 'lines', last.text));
}

/** @param {Api.Entry} entry @param {Api.Entry} [caller] the one whose call a tool entry answers */
function step(entry, caller) {
  const { role, text, notes, remedy, calls = [] } = entry;
  const name = {
    user: t('Message'), assistant: entry.model || t('Model'), system: t('Summary'),
    tool: t('Result of {0}', caller?.calls?.[entry.answers ?? 0]?.name ?? '…'),
  }[role];
  return h('li', {}, h('b', {}, name), ' ', entry.usage && h('small', {}, cost([entry])),
    remedy && h('span', 'badge warn', t('Guard: {0}', `${remedy.rule} → ${remedy.action}`)),
    text && h('pre', {}, text), notes && h('pre', 'soft', notes),
    calls.map(({ name, args }) => h('pre', {}, h('b', 'good', name), ' ', args)));
}
