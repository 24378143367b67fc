import { at, call } from '../api.js';
import { h } from '../dom.js';
import { list } from '../list.js';
import { badge, button, deleteButton, dialog, empty, facts, page, scopePicker } from '../parts.js';
import { moment, t } from '../words.js';

/** @import { List } from '../list.js' */

/** @param {{uses?: number, wins?: number}} record */
const record = ({ uses = 0, wins = 0 }) => uses ? t('{0} of {1} uses', wins, uses) : t('Not used yet');

/** @param {Api.Gene} gene */
const details = ({ name, versions }) => dialog(name, () => versions.toReversed().map(version => h('section', 'card padded stack',
  h('h3', {}, t('Version {0}', version.number), ' ', h('small', {}, [moment(version.at), version.by].filter(Boolean).join(' · '))),
  facts([
    [t('Triggers'), version.triggers.join(', ')],
    [t('Strategy'), version.strategy && h('p', 'lines', version.strategy)],
    [t('Avoid'), version.avoid?.map(text => h('p', {}, text))],
    [t('Succeeded'), record(version)],
  ]))));

/** @param {import('../parts.js').Visit} visit */
export function genes(visit) {
  const query = { scope: visit.params.get('scope') };
  /** @type {List<Api.Gene>} */
  const rows = list('genes', query, () => empty('genes', t('No strategy has been learned here yet.')), [
    [t('Name'), gene => [button(gene.name, () => details(gene), 'name'), ' ', gene.retired && badge('retired'), h('small', {}, gene.versions.at(-1)?.strategy)]],
    [t('Triggers'), gene => gene.versions.at(-1)?.triggers.flatMap(word => [h('span', 'badge', word), ' '])],
    [t('Succeeded'), gene => record(gene), 'fit'],
    ['', ({ name }) => deleteButton(name, () => call('DELETE', at`genes/${name}`, query).then(rows.reload))],
  ]);
  return page(t('Genes'), t('Strategies that Magpie has learned, and how well they work.'), [scopePicker(visit, query, rows.reload)], rows.element);
}
