import { at, call } from '../api.js';
import { h } from '../dom.js';
import { list } from '../list.js';
import { badge, button, deleteButton, empty, page, scopePicker, toast } from '../parts.js';
import { duration, moment, t } from '../words.js';

/** @import { List } from '../list.js' */

/** @param {import('../parts.js').Visit} visit */
export function tasks(visit) {
  const query = { scope: visit.params.get('scope') };
  /** @param {Api.Task} task @param {string} action @returns {Promise<void>} */
  const act = ({ id, scope }, action) => call('POST', at`tasks/${id}/${action}`, { scope }).then(rows.reload);
  /** @type {List<Api.Task>} */
  const rows = list('tasks', query, () => empty('tasks', t('Nothing is scheduled. Ask for a reminder or a task in a chat.')), [
    [t('Task'), task => [task.text, h('small', {}, task.chat)]],
    [t('Kind'), task => badge(task.mode), 'fit'],
    [t('Repeats'), ({ cron, zone, every_seconds }) => cron ? h('code', { title: zone }, cron) : every_seconds ? t('Every {0}', duration(every_seconds * 1000)) : t('Once'), 'fit'],
    [t('Next'), task => task.paused ? badge('paused') : moment(task.next), 'fit'],
    ['', task => [
      button(t('Run now'), () => act(task, 'run').then(() => toast(t('It has been started.')))),
      task.paused ? button(t('Resume'), () => act(task, 'resume')) : button(t('Pause'), () => act(task, 'pause')),
      deleteButton(task.text, () => act(task, 'cancel')),
    ]],
  ]);
  return page(t('Tasks'), t('Reminders and work that runs on a schedule.'), [scopePicker(visit, query, rows.reload, t('Everyone'))], rows.element);
}
