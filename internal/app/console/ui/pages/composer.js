import { fill, h } from '../dom.js';
import { button, picker, toast } from '../parts.js';
import { t } from '../words.js';

const maxFiles = 10, maxMB = 50;

/** The daemon drops a message whose key it has seen. (randomUUID needs HTTPS.) */
export const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join('-');

/**
 * The box in which a message is written. What fails to go stays in it, with its key.
 * @param {(message: FormData) => Promise<void>} post
 * @param {HTMLElement} zone where files may be dropped
 * @param {HTMLElement} stop
 */
export function composer(post, zone, stop) {
  /** @type {File[]} */
  let files = [];
  let key = newKey();
  const text = h('textarea', { rows: 1, placeholder: t('Write to Magpie'), 'aria-label': t('Write to Magpie'), enterkeyhint: 'send' });
  const chips = h('div', 'row'), input = picker(attach);

  /** @param {File[]} chosen */
  function hold(chosen) {
    files = chosen;
    key = newKey();
    fill(chips, files.map(file => {
      const chip = button(file.name, () => hold(files.filter(other => other !== file)), '', 'close');
      chip.ariaLabel = t('Remove {0}', file.name);
      return chip;
    }));
    text.focus();
  }

  /** @param {File[]} more */
  function attach(more) {
    const all = [...files, ...more];
    if (all.length <= maxFiles && all.reduce((sum, file) => sum + file.size, 0) <= maxMB * 2 ** 20) hold(all);
    else toast(t('A message takes at most {0} files and {1} MB.', maxFiles, maxMB), 'bad');
  }

  const send = button(t('Send'), async () => {
    const written = text.value, sent = files, message = new FormData();
    if (!written.trim() && !sent.length) return;
    message.set('key', key);
    message.set('text', written.trim());
    for (const file of sent) message.append('file', file);
    await post(message);
    // What has been added meanwhile is the next message.
    if (text.value.startsWith(written)) text.value = text.value.slice(written.length);
    hold(files.filter(file => !sent.includes(file)));
  }, 'square primary', 'send');

  text.oninput = () => key = newKey();
  text.onkeydown = event => {
    // Safari ends the composition before it reports the Enter that did so, and gives that the code 229.
    if (event.key !== 'Enter' || event.shiftKey || event.isComposing || event.keyCode === 229) return;
    event.preventDefault();
    send.click();
  };
  text.onpaste = event => {
    // Office programs add a picture of the text that was copied.
    if (!event.clipboardData?.files.length || event.clipboardData.types.includes('text/rtf')) return;
    event.preventDefault();
    attach([...event.clipboardData.files]);
  };
  zone.ondragover = zone.ondragleave = zone.ondrop = event => {
    if (!event.dataTransfer?.types.includes('Files')) return;
    event.preventDefault();
    zone.classList.toggle('dropping', event.type === 'dragover');
    if (event.type === 'drop') attach([...event.dataTransfer.files]);
  };
  return h('div', 'composer', chips, input, button(t('Attach files'), () => input.click(), 'square', 'attach'), text, h('span', {}, stop), send);
}
