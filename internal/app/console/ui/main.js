// The frame around the pages, and the routing between them.
import { call, get, Refusal } from './api.js';
import { fill, h, icon } from './dom.js';
import { chat } from './pages/chat.js';
import { components } from './pages/components.js';
import { conversations } from './pages/conversations.js';
import { files } from './pages/files.js';
import { genes } from './pages/genes.js';
import { log } from './pages/log.js';
import { memory } from './pages/memory.js';
import { overview } from './pages/overview.js';
import { people } from './pages/people.js';
import { enter, signIn } from './pages/signin.js';
import { skills } from './pages/skills.js';
import { tasks } from './pages/tasks.js';
import { undelivered } from './pages/undelivered.js';
import { button, empty, failure, loading, select, toast } from './parts.js';
import { language, languages, t } from './words.js';

/** @import { Icon } from './dom.js' */
/** @import { Visit } from './parts.js' */

/**
 * A page's `needs` is a group of tools that the configuration may switch off for a member.
 * @type {{id: Icon, title: string, show: (visit: Visit) => Node | Promise<Node>, section?: string, operator?: true, needs?: Api.Me['off'][number]}[]}
 */
const pages = [
  { id: 'chat', title: t('Chat'), show: chat },
  { id: 'overview', title: t('Overview'), show: overview },
  { id: 'conversations', title: t('Conversations'), show: conversations, section: t('Activity') },
  { id: 'tasks', title: t('Tasks'), show: tasks, section: t('Activity') },
  { id: 'undelivered', title: t('Undelivered'), show: undelivered, section: t('Activity') },
  { id: 'files', title: t('Files'), show: files, section: t('Library'), needs: 'files' },
  { id: 'memory', title: t('Memory'), show: memory, section: t('Library'), needs: 'memory' },
  { id: 'genes', title: t('Genes'), show: genes, section: t('Library'), needs: 'memory' },
  { id: 'skills', title: t('Skills'), show: skills, section: t('Library'), needs: 'skills' },
  { id: 'components', title: t('Components'), show: components, section: t('Library'), needs: 'components' },
  { id: 'people', title: t('People'), show: people, section: t('Admin'), operator: true },
  { id: 'log', title: t('Live log'), show: log, section: t('Admin'), operator: true },
];

const root = document.documentElement, app = /** @type {HTMLElement} */ (document.getElementById('app'));
let leaving = new AbortController();
/** Shows the page that the address names. It is null while nobody is signed in. @type {(() => Promise<void>) | null} */
let route = null;

/** Ends what the page that is showing has started. */
function leave() {
  leaving.abort();
  leaving = new AbortController();
  for (const dialog of document.querySelectorAll('dialog')) dialog.close();
  document.getElementById('toasts')?.replaceChildren();
}

/** @param {HTMLElement} [more] */
const brand = more => h('div', 'brand', h('img', { src: 'mark.svg', alt: '', width: 32, height: 32 }), 'Magpie', more);

const preferences = () => h('div', 'preferences',
  select(t('Language'), Object.entries(languages), language, code => {
    localStorage.setItem('language', code);
    location.reload();
  }),
  select(t('Theme'), [['', t('System')], ['light', t('Light')], ['dark', t('Dark')]], root.dataset.theme ?? '', theme => {
    localStorage.setItem('theme', root.dataset.theme = theme);
  }));

/** @param {string} [problem] */
function gate(problem) {
  leave();
  route = null;
  document.title = `${t('Sign in')} · Magpie`;
  fill(app, h('main', 'gate', brand(), signIn(start, problem), preferences()));
  app.querySelector('input')?.focus();
}

/** @param {Api.Me} me */
function frame(me) {
  const mine = pages.filter(page => page.operator ? me.role === 'operator' : !me.off.some(group => group === page.needs));
  const main = h('main', { tabindex: -1 });
  const links = mine.map(({ id, title }) => h('a', { href: `#/${id}`, click: () => unfold(false) }, icon(id), title));
  const menu = button(t('Menu'), () => unfold(menu.ariaExpanded !== 'true'), 'square', 'menu');
  /** @param {boolean} open */
  const unfold = open => void (menu.ariaExpanded = String(side.classList.toggle('open', open)));
  const side = h('header', 'side', brand(menu),
    h('nav', { 'aria-label': t('Pages') }, mine.flatMap(({ section }, i) => [section !== mine[i - 1]?.section && h('p', {}, section), links[i]])),
    h('footer', {},
      h('div', 'row', h('small', { title: `Magpie ${me.version}` }, me.role === 'operator' ? t('Operator') : me.account),
        button(t('Sign out'), () => call('POST', 'signout').then(() => gate()), 'square', 'leave')),
      preferences()));
  fill(app, button(t('Skip to the content'), () => main.focus(), 'skip'), h('div', 'frame', side, main));

  return async function show() {
    leave();
    unfold(false);
    const { signal } = leaving;
    const [, id, search] = location.hash.match(/^#\/([^?]+)\??(.*)/) ?? [, 'chat', ''];
    const page = mine.find(page => page.id === id);
    links.forEach((link, i) => link.ariaCurrent = mine[i] === page ? 'page' : null);
    document.title = page ? `${page.title} · Magpie` : 'Magpie';
    fill(main, loading());
    let content;
    try {
      content = await page?.show({ me, params: new URLSearchParams(search), signal }) ?? empty('alert', t('There is no such page.'));
    } catch (error) {
      content = failure(error, show);
    }
    if (signal.aborted) return;
    fill(main, content);
    // On a phone, a focused field would raise the keyboard.
    (matchMedia('(pointer: fine)').matches && main.querySelector('textarea') || main).focus();
  };
}

const linkCode = () => location.hash.match(/^#\/link\/(.+)/)?.[1];

async function start() {
  const code = linkCode();
  leave();
  route = null;
  fill(app, loading());
  if (code) history.replaceState(null, '', '#/chat');
  const problem = code && await enter({ code });
  try {
    route = frame(await get('me'));
    await route();
    if (problem) toast(problem, 'bad'); // an earlier session goes on
  } catch (error) {
    if (error instanceof Refusal && error.status === 401) gate(problem);
    else fill(app, failure(error, start));
  }
}

root.lang = language;
root.dataset.theme = localStorage.getItem('theme') ?? '';
addEventListener('hashchange', () => linkCode() ? start() : route?.());
addEventListener('signedout', () => route && gate(t('Your session has ended. Sign in again.')));
start();
