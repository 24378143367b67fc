import { call, Refusal } from '../api.js';
import { h } from '../dom.js';
import { reason } from '../parts.js';
import { t } from '../words.js';

/**
 * Signs in, and returns why that has failed, if it has. The API's own words for it are English.
 * @param {{token: string} | {code: string}} secret
 */
export const enter = secret => call('POST', 'signin', {}, secret).then(() => '', error => {
  const status = error instanceof Refusal && error.status;
  if (status === 429) return t('There were too many wrong attempts. Wait a minute.');
  if (status === 409) return t('This browser is signed in as someone else. If the link is yours, sign out and open it again.');
  if (status !== 401) return reason(error);
  return 'token' in secret ? t('That is not the token.') : t('This link has been used or is too old. Send /web for a new one.');
});

/** @param {() => unknown} done @param {string} [problem] */
export function signIn(done, problem) {
  const token = h('input', { type: 'password', autocomplete: 'current-password', required: true });
  const alert = h('p', { class: 'bad', role: 'alert' }, problem);
  /** @param {SubmitEvent} event */
  async function submit(event) {
    event.preventDefault();
    alert.textContent = await enter({ token: token.value.trim() });
    if (alert.textContent) token.select();
    else done();
  }
  return h('form', { class: 'card stack', submit },
    h('div', {}, h('h1', {}, t('Sign in')), alert),
    h('label', 'field', t('Operator token'), token, h('small', {}, t('It is console.token in the configuration.'))),
    h('button', 'primary', t('Sign in')),
    h('small', {}, t('No token? Send /web to the bot in a private chat, and open the link that it gives you.')));
}
