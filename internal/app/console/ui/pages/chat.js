import { address, at, call, follow, get, url } from '../api.js';
import { fill, h, icon, prose } from '../dom.js';
import { button, destroy, empty, repeat } from '../parts.js';
import { bytes, moment, t } from '../words.js';
import { composer, newKey } from './composer.js';

/** @import { Items } from '../api.js' */

/** @param {import('../parts.js').Visit} visit */
export async function chat({ params, signal }) {
  /** @type {Items<Api.Chat>} */
  let chats = await get('chats');
  /** Empty until a new chat's first message. */
  let id = params.has('new') ? '' : params.get('id') ?? chats.items[0]?.id ?? '';
  let last = 0, pinned = true, wanted = 100;
  /** Only the newest question can be answered by a button, and only until the reader writes. @type {{row: Element, buttons: Api.Button[]} | null} */
  let question = null;

  const threads = h('nav', { class: 'threads', 'aria-label': t('Chats') }), title = h('h1');
  const messages = h('div', { class: 'messages', role: 'log', tabindex: -1 }), earlier = h('div', 'earlier');
  const welcome = empty('chat', h('h2', {}, t('What can I do for you?')), t('Ask a question, drop a file, or send /help.'));
  const draft = h('div'), status = h('div', { class: 'progress', role: 'status' });
  const working = h('div', { class: 'message', hidden: true }, draft, status);
  const offline = h('span', { role: 'status' });
  const content = h('div', {}, earlier, welcome, messages, working);
  const scroll = h('div', { class: 'scroll', tabindex: 0, role: 'region', 'aria-label': t('Messages') }, content);
  const stop = button(t('Stop'), () => say('/stop'), 'square stop', 'stop');
  const remove = destroy(t('Delete'), t('Delete this chat and its history?'), async () => {
    await call('DELETE', at`chats/${id}`);
    localStorage.removeItem(`seen ${id}`);
    location.hash = '#/chat';
  }, 'trash');
  const unfold = button(t('Chats'), () => unfold.ariaExpanded = String(element.classList.toggle('open')), 'square narrow', 'conversations');
  const room = h('section', 'room', h('header', {}, unfold, title, offline, remove), scroll);
  const element = h('div', 'chat', threads, room);
  room.append(h('footer', {}, composer(post, room, stop)));
  stop.hidden = true;
  unfold.ariaExpanded = 'false';

  function showChats() {
    title.textContent = chats.items.find(chat => chat.id === id)?.title || t('New chat');
    remove.hidden = !id;
    const focused = [...threads.children].findIndex(link => link === document.activeElement);
    fill(threads, h('a', { class: 'button', href: '#/chat?new' }, icon('plus'), t('New chat')),
      chats.items.map(chat => h('a', { href: address('#/chat', { id: chat.id }), 'aria-current': chat.id === id && 'true' },
        h('span', {}, chat.title || t('New chat')),
        h('small', {}, moment(chat.updated), ' ',
          chat.id !== id && chat.last > Number(localStorage.getItem(`seen ${chat.id}`) ?? Infinity) && h('b', 'badge good', t('Unread'))))),
      chats.next && wanted < 500 && button(t('Show more'), () => refresh(wanted += 100)));
    /** @type {HTMLElement | undefined} */ (threads.children[focused])?.focus();
  }

  /** The header says when the daemon is away, so a failure here needs no words. */
  async function refresh(limit = wanted) {
    const before = JSON.stringify(chats);
    chats = await get('chats', { limit }).catch(() => chats);
    if (JSON.stringify(chats) !== before) showChats();
  }

  /** @param {Api.Attachment} file */
  function attachment(file) {
    const href = url(at`chats/${id}/files/${file.id}`);
    return [
      /\.(png|jpe?g|gif|webp)$/i.test(file.name) && h('img', { src: href, alt: file.name, loading: 'lazy' }),
      h('a', { class: 'button', href, download: file.name }, icon('download'), h('span', {}, file.name), h('small', {}, bytes(file.size))),
    ];
  }

  /** @param {Api.Message} message */
  const bubble = ({ from, at, text, html, files = [] }) => h('div', { class: from === 'user' ? 'message mine' : 'message', title: moment(at), tabindex: -1 },
    h('span', 'unseen', from === 'user' ? t('You') : 'Magpie'),
    html ? prose(html) : text && h('p', 'lines', text), files.flatMap(attachment));

  /** @param {Api.Message} message */
  function add(message) {
    if (message.number <= last) return;
    last = message.number;
    localStorage.setItem(`seen ${id}`, String(last));
    const { buttons, from, text } = message, pressed = from === 'user' && question?.buttons.find(choice => choice.text === text);
    const node = bubble(pressed ? { ...message, text: pressed.label } : message);
    if (from === 'user' || buttons) {
      if (question?.row.contains(document.activeElement)) question.row.parentElement?.focus({ preventScroll: true });
      question?.row.remove();
      question = buttons ? { buttons, row: node.appendChild(h('div', 'row choices', buttons.map(choice => button(choice.label, () => say(choice.text))))) } : null;
    }
    welcome.remove();
    messages.append(node);
  }

  /** @param {Api.Progress} progress */
  function showProgress({ busy, status: tool, text, html }) {
    working.hidden = stop.hidden = !busy;
    fill(draft, html ? prose(html) : text && h('p', 'lines', text));
    draft.hidden = !text;
    // The spinner stands in for the emoji that leads a status.
    const words = !busy ? '' : tool?.replace(/^\P{L}+/u, '') || (text ? t('Writing…') : t('Working…'));
    if (status.textContent !== words) fill(status, h('span', 'spinner'), words);
  }

  /** @param {string} [after] */
  function offerEarlier(after) {
    fill(earlier, after && button(t('Show earlier messages'), async () => {
      const { items, next } = /** @type {Items<Api.Message>} */ (await get(at`chats/${id}/messages`, { after }));
      const fromEnd = scroll.scrollHeight - scroll.scrollTop;
      messages.prepend(...items.map(bubble));
      offerEarlier(next);
      scroll.scrollTop = scroll.scrollHeight - fromEnd;
      messages.focus({ preventScroll: true });
    }));
  }

  function listen() {
    if (signal.aborted) return;
    history.replaceState(null, '', address('#/chat', { id }));
    follow(() => url(at`chats/${id}/events`, { after: last }), {
      message(message) {
        add(message);
        refresh();
      },
      progress: showProgress,
      erased() {
        last = 0;
        question = null;
        fill(messages);
        messages.before(welcome);
        offerEarlier();
        refresh();
      },
    }, connected => fill(offline, !connected && h('span', 'badge warn', t('Reconnecting…'))), signal);
  }

  /** @param {object} message */
  async function post(message) {
    if (!id) {
      ({ id } = /** @type {Api.Chat} */ (await call('POST', 'chats')));
      listen();
    }
    pinned = true;
    await call('POST', at`chats/${id}/messages`, {}, message);
  }

  /** @param {string} text */
  const say = text => post({ key: newKey(), text });

  if (id) {
    const { items, next } = /** @type {Items<Api.Message>} */ (await get(at`chats/${id}/messages`, { limit: 50 }));
    items.forEach(add);
    offerEarlier(next);
    listen();
  }
  showChats();

  // The view stays at the end until the reader scrolls up.
  let top = 0;
  scroll.onscroll = () => {
    pinned = scroll.scrollHeight - scroll.scrollTop - scroll.clientHeight < 40 || pinned && scroll.scrollTop >= top;
    top = scroll.scrollTop;
  };
  const resized = new ResizeObserver(() => pinned && scroll.scrollTo(0, scroll.scrollHeight));
  resized.observe(content);
  resized.observe(scroll);
  // A task may write to a chat that is not open.
  repeat(refresh, 15_000, signal);
  return element;
}
