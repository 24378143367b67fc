import { follow, url } from '../api.js';
import { fill, h } from '../dom.js';
import { row, table } from '../list.js';
import { badge, button, empty, loading, page, searchBox, select } from '../parts.js';
import { dollars, duration, language, number, t } from '../words.js';

/** @import { Column } from '../list.js' */

const keep = 500;
const kinds = { turn: t('Turn'), model: t('Model'), tool: t('Tool'), delivery: t('Delivery'), log: t('Log') };

/** @type {Column<Api.Event>[]} */
const columns = [
  [t('Time'), event => h('small', {}, new Date(event.time).toLocaleTimeString(language, { hour12: false })), 'fit'],
  [t('Kind'), event => kinds[event.kind], 'fit'],
  [t('State'), event => badge(event.outcome), 'fit'],
  [t('Details'), ({ name, chat, ms, tokens, micros, detail }) => h('code', {}, name && h('b', {}, name, ' '),
    [chat, ms && duration(ms), tokens && t('{0} tokens', number(tokens)), micros && dollars(micros), detail].filter(Boolean).join(' · '))],
];

/** @param {import('../parts.js').Visit} visit */
export function log({ signal }) {
  /** Newest first. @type {{event: Api.Event, node: HTMLElement}[]} */
  let lines = [];
  let kind = '', words = '', paused = false, frame = 0;
  const card = h('div', 'card log', loading()), state = h('span', { role: 'status' }), grid = table(columns, []);

  function draw() {
    frame = 0;
    const shown = lines.filter(({ event, node }) => (!kind || event.kind === kind) && node.textContent.toLowerCase().includes(words));
    fill(grid.tBodies[0], shown.map(line => line.node));
    fill(card, shown.length ? grid : empty('log', lines.length ? t('Nothing matches.') : t('Nothing has happened yet.')));
  }

  function soon() {
    if (!paused && !frame) frame = requestAnimationFrame(draw);
  }

  follow(() => url('events'), {
    message(event) {
      lines = [{ event, node: row(columns, event) }, ...lines.slice(0, keep - 1)];
      soon();
    },
  }, connected => {
    fill(state, connected ? badge('up') : h('span', 'badge warn', t('Reconnecting…')));
    if (connected) lines = []; // each connection begins with the latest events
    soon();
  }, signal);

  const pause = button(t('Pause'), () => {
    paused = !paused;
    fill(pause, paused ? t('Resume') : t('Pause'));
    soon();
  });
  return page(t('Live log'), t('What this daemon is doing, newest first.'), [
    state,
    searchBox(t('Search'), typed => {
      words = typed.toLowerCase();
      draw();
    }),
    select(t('Kind'), [['', t('Everything')], ...Object.entries(kinds)], '', chosen => {
      kind = chosen;
      draw();
    }),
    pause,
  ], card);
}
