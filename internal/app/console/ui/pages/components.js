import { at, call, get } from '../api.js';
import { h } from '../dom.js';
import { list } from '../list.js';
import { badge, button, deleteButton, destroy, dialog, empty, facts, page, toast } from '../parts.js';
import { bytes, t } from '../words.js';

/** @import { List } from '../list.js' */

/** @param {import('../parts.js').Visit} visit */
export function components({ me }) {
  const operator = me.role === 'operator';
  /** @param {Api.Component} component */
  const mine = ({ creator }) => operator || creator === me.person || creator === me.account;
  /** @param {Api.Answer} answer @returns {Promise<void>} */
  const done = answer => {
    toast(answer.text);
    return rows.reload();
  };

  /** Trust is offered only under the source, and names the hash of what was shown. @param {string} name */
  async function review(name) {
    const { description, state, creator, hash, demands, files = [] } = /** @type {Api.Component} */ (await get(at`components/${name}`));
    dialog(name, close => [
      h('p', {}, description),
      facts([[t('State'), badge(state)], [t('Creator'), creator], [t('Trust grants'), demands?.map(text => h('p', 'lines', text))], [t('Hash'), hash && h('code', {}, hash)]]),
      files.map(({ path, size, text, omitted }) => h('section', {}, h('h3', {}, path, ' ', h('small', {}, bytes(size))),
        omitted ? h('p', 'warn', t('This file is too long or is not text. Read it on the host before you trust it.')) : h('pre', {}, text))),
      operator && (state === 'untrusted' || state === 'disabled') && h('div', 'row end', button(t('Cancel'), close), button(t('Trust and run'), async () => {
        /** @type {Api.Answer} */
        const answer = await call('POST', at`components/${name}/trust`, {}, { hash });
        close();
        await done(answer);
      }, 'primary')),
    ]);
  }

  /** @type {List<Api.Component>} */
  const rows = list('components', {}, () => empty('components', t('There are no components. Ask the bot to write one.')), [
    [t('Name'), item => [mine(item) ? button(item.name, () => review(item.name), 'name') : h('b', {}, item.name),
      h('small', {}, item.description), item.problem && h('small', 'bad', item.problem)]],
    [t('Has'), ({ tools = [], watcher, network }) => [...tools, watcher && t('Watcher'), network && t('Network')].flatMap(word => word ? [h('span', 'badge', word), ' '] : [])],
    [t('State'), item => badge(item.state), 'fit'],
    ['', item => mine(item) && [
      item.state === 'trusted'
        ? destroy(t('Disable'), t('Stop {0} until it is trusted again?', item.name), async () => done(await call('POST', at`components/${item.name}/disable`)))
        : button(t('Review'), () => review(item.name)),
      deleteButton(item.name, async () => done(await call('DELETE', at`components/${item.name}`))),
    ]],
  ]);
  return page(t('Components'), t('Tools and watchers that the agent wrote. None runs until its source is trusted.'), [], rows.element);
}
