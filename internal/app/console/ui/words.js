// Puts words, numbers and times in the reader's language.

export const languages = { en: 'English', zh: '中文', ja: '日本語' };

export const language = [localStorage.getItem('language') ?? '', ...navigator.languages]
  .map(tag => tag.slice(0, 2)).find(code => code in languages) ?? 'en';

/** @type {Record<string, string>} */
const catalogue = language === 'en' ? {} : await fetch(`${language}.json`).then(response => response.json()).catch(() => ({}));

/**
 * Translates a text. It must be a literal, so that a test can find it.
 * @param {string} english with {0}, {1} and so on where the values go
 * @param {...(string | number)} values
 */
export function t(english, ...values) {
  return (catalogue[english] ?? english).replace(/\{(\d)\}/g, (_, i) => String(values[i]));
}

/** @param {number} n @param {Intl.NumberFormatOptions} [options] */
export const number = (n, options) => n.toLocaleString(language, options);

/** @param {number} n */
export const compact = n => number(n, { notation: 'compact', maximumFractionDigits: 1 });

/** @param {number} micros millionths of a US dollar */
export const dollars = micros => '$' + number(micros / 1e6, { minimumFractionDigits: 2, maximumFractionDigits: micros < 1e4 ? 4 : 2 });

/** @param {number} n */
export function bytes(n) {
  const power = Math.min(3, Math.floor(Math.log10(n || 1) / 3));
  return `${number(n / 1000 ** power, { maximumFractionDigits: 1 })} ${['B', 'kB', 'MB', 'GB'][power]}`;
}

/** @param {number} ms */
export function duration(ms) {
  /** @type {[string, number][]} */
  const units = [['day', 864e5], ['hour', 36e5], ['minute', 6e4], ['second', 1e3]];
  const [unit, size] = units.find(([, size]) => ms >= size) ?? ['millisecond', 1];
  return number(ms / size, { style: 'unit', unit, maximumFractionDigits: 1 });
}

/** Words a moment, leaving out what it shares with now. @param {string} [iso] */
export function moment(iso) {
  if (!iso) return '';
  const then = new Date(iso), now = new Date();
  if (then.toDateString() === now.toDateString()) return then.toLocaleTimeString(language, { timeStyle: 'short' });
  const year = then.getFullYear() === now.getFullYear() ? undefined : 'numeric';
  return then.toLocaleString(language, { year, month: 'short', day: 'numeric', hour: 'numeric', minute: '2-digit' });
}
