import { get } from '../api.js';
import { fill, h, svg } from '../dom.js';
import { table } from '../list.js';
import { badge, empty, page, reason, repeat } from '../parts.js';
import { compact, dollars, duration, language, moment, number, t } from '../words.js';

/** @param {Api.Tally} [tally] */
const tokens = tally => (tally?.input ?? 0) + (tally?.output ?? 0);
/** @param {Api.Tally} [tally] */
const micros = tally => tally?.micros ?? 0;
/** @param {Api.Tally} [tally] */
const cost = tally => !tally?.unpriced ? dollars(micros(tally)) : tally.micros ? `≥ ${dollars(tally.micros)}` : t('Unknown');

/**
 * A bar for each day. Its lengths are percentages, so it fits any width without scaling its text.
 * @param {string} title @param {string} look @param {Api.Tally[]} days
 * @param {(day: Api.Tally) => number} value @param {(n: number) => string} words @param {number} least the lowest top of the scale
 */
function plot(title, look, days, value, words, least) {
  const most = Math.max(least, ...days.map(value)), unit = 10 ** Math.floor(Math.log10(most));
  const top = unit * ([1, 2, 4, 6, 8].find(step => step * unit >= most) ?? 10), width = 100 / days.length;
  const total = t('{0} in {1} days', words(days.reduce((sum, day) => sum + value(day), 0)), days.length);
  return h('figure', 'card padded', h('figcaption', {}, h('h2', {}, title), h('small', {}, total)),
    svg('svg', { class: `plot ${look}`, role: 'img', 'aria-label': `${title}: ${total}` },
      [0, 50, 100].flatMap(y => [
        svg('line', { x2: '100%', y1: `${y}%`, y2: `${y}%` }),
        svg('text', { x: -8, y: `${y}%`, dy: 4, 'text-anchor': 'end' }, words(top * (1 - y / 100))),
      ]),
      days.flatMap((day, i) => {
        const height = value(day) && Math.max(1, 100 * value(day) / top), age = days.length - 1 - i;
        const date = new Date(`${day.name}T00:00`).toLocaleDateString(language, { month: 'short', day: 'numeric' });
        return [
          svg('rect', { x: `${(i + .15) * width}%`, y: `${100 - height}%`, width: `${.7 * width}%`, height: `${height}%`, rx: 2 },
            svg('title', {}, `${date}: ${words(value(day))}`)),
          age % 9 === 0 && svg('text', { x: `${(i + 1) * width}%`, y: '100%', dy: 20, 'text-anchor': 'end' }, date),
        ];
      })));
}

/** The plot of the costs, as far as they are known. @param {Api.Tally[]} days */
function costs(days) {
  if (!days.some(day => day.unpriced)) return plot(t('Cost per day'), 'cost', days, micros, dollars, 2e4);
  return days.some(micros) ? plot(t('Known cost per day'), 'cost', days, micros, dollars, 2e4)
    : h('figure', 'card padded', h('figcaption', {}, h('h2', {}, t('Cost per day')), h('small', {}, t('Unknown'))));
}

/** @param {string} name @param {string} value @param {string | 0} [note] */
const figure = (name, value, note) => h('div', 'card padded', h('dt', {}, name), h('dd', {}, value), note ? h('dd', 'aside', note) : null);

/** @param {string} title @param {Api.Tally[]} [tallies] */
const spending = (title, tallies) => tallies?.length ? h('div', 'card', table([
  [title, tally => tally.name],
  [t('Tokens'), tally => compact(tokens(tally)), 'fit'],
  [t('Cost'), cost, 'fit'],
], tallies)) : null;

/** @param {Api.Overview} data */
function report({ days, daily_tokens, daily_micros, backlog, channels, people, chats, tasks, models, started }) {
  const today = days.at(-1);
  return [
    h('dl', 'figures',
      figure(t('Tokens today'), compact(tokens(today)), daily_tokens ? t('Limit: {0}', compact(daily_tokens)) : t('Requests: {0}', number(today?.requests ?? 0))),
      figure(t('Cost today'), cost(today), daily_micros ? t('Limit: {0}', dollars(daily_micros)) : t('Yesterday: {0}', cost(days.at(-2)))),
      backlog && [
        figure(t('To answer'), number(backlog.waiting), t('Running: {0}', number(backlog.running))),
        figure(t('To deliver'), number(backlog.letters)),
        figure(t('Scheduled'), number(backlog.jobs)),
      ]),
    h('div', 'pair', plot(t('Tokens per day'), '', days, tokens, compact, 1000), costs(days)),
    started && h('div', 'card', channels?.length ? table([
      [t('Channel'), ({ name, cause }) => [h('b', {}, name), cause && h('small', {}, cause)]],
      [t('Since'), ({ since }) => moment(since), 'fit'],
      [t('State'), ({ state }) => badge(state), 'fit'],
    ], channels) : empty('chat', t('No channel is configured.'))),
    h('div', 'pair', spending(t('People today'), people), spending(t('Models today'), models), spending(t('Chats today'), chats), spending(t('Tasks today'), tasks)),
  ];
}

/** @param {import('../parts.js').Visit} visit */
export async function overview({ me, signal }) {
  const body = h('div', 'stack'), lead = h('span'), stale = h('span', { class: 'bad', role: 'status' });
  async function load() {
    /** @type {Api.Overview} */
    const data = await get('overview');
    fill(lead, data.started ? t('Magpie {0}, running for {1}.', me.version, duration(Math.max(1000, Date.now() - Date.parse(data.started)))) : t('What you have used.'));
    fill(body, report(data));
    fill(stale);
  }
  await load();
  repeat(() => load().catch(error => fill(stale, reason(error))), 10_000, signal);
  return page(t('Overview'), lead, [stale], body);
}
