import { call } from '../api.js';
import { h } from '../dom.js';
import { reason } from '../parts.js';
import { t } from '../words.js';

/** @param {() => unknown} done @param {string} [problem] */
export function signIn(done, problem) {
  const token = h('input', { type: 'password', autocomplete: 'current-password', required: true });
  const alert = h('p', { class: 'bad', role: 'alert' }, problem);
  /** @param {SubmitEvent} event */
  function submit(event) {
    event.preventDefault();
    call('POST', 'signin', {}, { token: token.value.trim() }).then(done, error => {
      alert.textContent = reason(error);
      token.select();
    });
  }
  return h('form', { class: 'card stack', submit },
    h('div', {}, h('h1', {}, t('Sign in')), alert),
    h('label', 'field', t('Operator token'), token, h('small', {}, t('It is console.token in the configuration.'))),
    h('button', 'primary', t('Sign in')),
    h('small', {}, t('No token? Send /web to the bot in a private chat, and open the link that it gives you.')));
}
