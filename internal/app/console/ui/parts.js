// What the pages are made of.
import { address, get } from './api.js';
import { fill, h, icon } from './dom.js';
import { t } from './words.js';

/** @import { Child, Icon } from './dom.js' */
/** @import { Items, Query } from './api.js' */
/** @typedef {{me: Api.Me, params: URLSearchParams, signal: AbortSignal}} Visit the signal ends when the reader leaves */

/** @param {string} title @param {Child} lead @param {Child[]} controls @param {...(Child | Child[])} content */
export const page = (title, lead, controls, ...content) =>
  h('div', 'page', h('header', {}, h('div', {}, h('h1', {}, title), h('p', {}, lead)), h('div', 'row', controls)), ...content);

export const loading = () => h('div', { class: 'state', 'aria-busy': 'true' }, h('span', 'spinner'), t('Loading…'));

/** @param {Icon} picture @param {...Child} words */
export const empty = (picture, ...words) => h('div', 'state', icon(picture), words);

/** @param {unknown} error */
export const reason = error => error instanceof Error ? error.message : String(error);

/** @param {unknown} error @param {() => unknown} retry */
export const failure = (error, retry) => empty('alert', h('p', { role: 'alert', class: 'bad' }, reason(error)), button(t('Try again'), retry));

/** Repeats an action while the page can be seen, until the reader leaves. @param {() => unknown} action @param {number} ms @param {AbortSignal} signal */
export function repeat(action, ms, signal) {
  const timer = setInterval(() => {
    if (signal.aborted) clearInterval(timer);
    else if (!document.hidden) action();
  }, ms);
}

/** @param {string} text @param {'good' | 'bad'} [tone] */
export function toast(text, tone = 'good') {
  const note = h('p', `lines ${tone}`, text);
  note.onclick = () => note.remove();
  // All that is outside an open dialog is inert, and so unseen and unheard.
  const dialog = tone === 'bad' && [...document.querySelectorAll('dialog[open] > div')].at(-1);
  if (dialog) note.role = 'alert';
  (dialog || document.getElementById('toasts'))?.append(note);
  setTimeout(() => note.remove(), tone === 'bad' ? 12_000 : 5000);
}

/**
 * A button that ignores presses while its action runs, and shows the action's error.
 * @param {string} label
 * @param {() => unknown} action
 * @param {string} [look] with `square`, only the picture shows
 * @param {Icon} [picture]
 */
export function button(label, action, look = '', picture) {
  const bare = look.includes('square');
  const element = h('button', { type: 'button', class: look, title: bare && label, 'aria-label': bare && label }, picture && icon(picture), !bare && label);
  element.onclick = async () => {
    if (element.ariaDisabled) return;
    element.ariaDisabled = 'true'; // `disabled` would drop the focus
    try {
      await action();
    } catch (error) {
      toast(reason(error), 'bad');
    }
    element.ariaDisabled = null;
  };
  return element;
}

/** @param {string} title @param {(close: () => void) => (Child | Child[])[]} content @param {string} [look] */
export function dialog(title, content, look = 'wide') {
  /** @type {() => void} */
  const close = () => element.close();
  const element = h('dialog', { class: `card ${look}`, 'aria-label': title },
    h('div', 'stack', h('header', {}, h('h2', {}, title), button(t('Close'), close, 'square', 'close')), ...content(close)));
  element.onclose = () => element.remove();
  document.body.append(element);
  element.showModal();
  return element;
}

/** @param {string} verb @param {string} question @returns {Promise<boolean>} */
export function confirmed(verb, question) {
  return new Promise(resolve => dialog(verb, close => [
    h('p', 'lines', question),
    h('div', 'row end', button(t('Cancel'), close), button(verb, () => {
      resolve(true);
      close();
    }, 'danger')),
  ], '').addEventListener('close', () => resolve(false)));
}

/** A button that asks first. @param {string} verb @param {string} question @param {() => unknown} action @param {Icon} [picture] */
export const destroy = (verb, question, action, picture) =>
  button(verb, async () => await confirmed(verb, question) && action(), picture ? 'square' : '', picture);

/** The button that deletes a row. @param {string} name @param {() => unknown} action */
export const deleteButton = (name, action) => destroy(t('Delete'), t('Delete “{0}”? This cannot be undone.', name), action, 'trash');

/**
 * A hidden field for files.
 * @param {(files: File[]) => unknown} take
 * @param {string} [accept]
 */
export function picker(take, accept) {
  const input = h('input', { type: 'file', multiple: true, hidden: true, accept });
  input.onchange = () => {
    take([...input.files ?? []]);
    input.value = '';
  };
  return input;
}

/** @param {(file: File) => Promise<unknown>} store @param {string} [accept] */
export function uploader(store, accept) {
  const press = button(t('Upload'), () => input.click(), 'primary', 'upload');
  const input = picker(async files => {
    fill(press, h('span', 'spinner'), t('Uploading…'));
    for (const file of files) await store(file).catch(error => toast(`${file.name}: ${reason(error)}`, 'bad'));
    fill(press, icon('upload'), t('Upload'));
  }, accept);
  return h('span', {}, press, input);
}

/** @param {string} label @param {(words: string) => unknown} search called once typing pauses */
export function searchBox(label, search) {
  let timer = 0;
  const input = h('input', { type: 'search', placeholder: label, 'aria-label': label });
  input.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(() => search(input.value.trim()), 200);
  };
  return input;
}

/** @param {string} label @param {[value: string, text: string][]} options @param {string} chosen @param {(value: string) => unknown} choose */
export function select(label, options, chosen, choose) {
  const element = h('select', { 'aria-label': label }, options.map(([value, text]) => h('option', { value, selected: value === chosen }, text)));
  element.onchange = () => choose(element.value);
  return element;
}

/**
 * Lets the operator choose whose data a list shows. The choice is kept in the address.
 * @param {Visit} visit
 * @param {Query} query the list's, whose scope this sets
 * @param {() => unknown} reload
 * @param {string} [nobody] what no scope means
 */
export function scopePicker({ me, params }, query, reload, nobody = t('Mine')) {
  if (me.role !== 'operator') return null;
  const chosen = params.get('scope') ?? '';
  const element = select(t('Whose'), chosen ? [['', nobody], [chosen, chosen]] : [['', nobody]], chosen, scope => {
    query.scope = scope;
    history.replaceState(null, '', address(location.hash.split('?')[0], { scope }));
    reload();
  });
  /** @param {string} [after] @returns {Promise<unknown>} */
  const offer = async after => {
    const { items, next } = /** @type {Items<Api.Person>} */ (await get('people', { after, limit: 500 }));
    element.append(...items.filter(({ id }) => id !== chosen).map(({ id }) => h('option', { value: id }, id)));
    return next && offer(next);
  };
  offer().catch(error => toast(reason(error), 'bad'));
  return element;
}

/** @param {[string, Child | Child[]][]} pairs those without a value are left out */
export const facts = pairs => h('dl', 'facts', pairs.flatMap(([name, value]) => value ? [h('dt', {}, name), h('dd', {}, value)] : []));

/** @type {Record<string, [string, string?]>} */
const states = {
  up: [t('Connected'), 'good'], connecting: [t('Connecting'), 'warn'], down: [t('Down'), 'bad'], standby: [t('Standby')],
  say: [t('Reminder')], do: [t('Task')], check: [t('Check')], routine: [t('Routine')], paused: [t('Paused'), 'warn'],
  profile: [t('Profile')], project: [t('Project')], issue: [t('Issue')], general: [t('General')],
  builtin: [t('Built in')], shared: [t('Shared'), 'good'], own: [t('Private'), 'good'], retired: [t('Retired'), 'warn'],
  trusted: [t('Trusted'), 'good'], untrusted: [t('Not trusted'), 'warn'], disabled: [t('Disabled')], broken: [t('Broken'), 'bad'],
  owner: [t('Owner'), 'good'], member: [t('Member')], stranger: [t('Stranger'), 'warn'], revoked: [t('Shut out'), 'bad'],
  started: [t('Started')], ok: [t('Done'), 'good'], error: [t('Error'), 'bad'], waiting: [t('Waiting'), 'warn'], stopped: [t('Stopped'), 'warn'],
  debug: [t('Debug')], info: [t('Info')], warn: [t('Warning'), 'warn'], busy: [t('Working…'), 'good'],
};

/** @param {string} state one of the API's words */
export function badge(state) {
  const [text, tone = ''] = states[state] ?? [state];
  return h('span', `badge ${tone}`, text);
}
