// Talks to the daemon.
import { language, t } from './words.js';

/** @typedef {Record<string, string | number | null | undefined>} Query */
/** @template T @typedef {{items: T[], next?: string}} Items */

/** @param {string} base @param {Query} query what is empty is left out */
export function address(base, query) {
  const search = String(new URLSearchParams(Object.entries(query).flatMap(([key, value]) => value ? [[key, String(value)]] : [])));
  return search ? `${base}?${search}` : base;
}

/** @param {string} path @param {Query} [query] */
export const url = (path, query = {}) => address(`api/v1/${path}`, query);

/** Tags a path whose values must each stay one segment. @param {TemplateStringsArray} parts @param {string[]} values */
export const at = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

/** The daemon has answered with an error. */
export class Refusal extends Error {
  /** @param {number} status @param {Partial<Api.Error>} body */
  constructor(status, { cause, fix }) {
    const words = [cause ?? t('The server answered with status {0}.', status), fix].filter(Boolean).join('; ');
    super(words.charAt(0).toUpperCase() + words.slice(1));
    this.status = status;
  }
}

/**
 * @template [T=void]
 * @param {'GET' | 'POST' | 'PUT' | 'DELETE'} method
 * @param {string} path
 * @param {Query} [query]
 * @param {object} [body] sent as JSON, unless it is a file or a form
 * @returns {Promise<T>}
 */
export async function call(method, path, query, body) {
  const raw = !body || body instanceof Blob || body instanceof FormData;
  const response = await fetch(url(path, query), {
    method,
    headers: { 'X-Magpie-CSRF': '1', 'Accept-Language': language, ...raw ? {} : { 'Content-Type': 'application/json' } },
    body: raw ? body : JSON.stringify(body),
    signal: AbortSignal.timeout(raw && body ? 600_000 : 60_000),
  }).catch(() => {
    throw new Error(t('Magpie cannot be reached. Check that it is running, and try again.'));
  });
  if (response.status === 401 && path !== 'signin') dispatchEvent(new Event('signedout'));
  if (!response.ok) throw new Refusal(response.status, await response.json().catch(() => ({})));
  return response.status === 204 ? /** @type {T} */ (undefined) : response.json();
}

/** @template T @param {string} path @param {Query} [query] @returns {Promise<T>} */
export const get = (path, query) => call('GET', path, query);

/**
 * Follows a stream of events until the signal ends it. It reconnects by itself, since an EventSource
 * gives up for good on a proxy's 502.
 * @param {() => string} where asked again for each connection
 * @param {Record<string, (data: any) => void>} listeners by the event's name
 * @param {(connected: boolean) => void} report
 * @param {AbortSignal} signal
 */
export async function follow(where, listeners, report, signal) {
  for (let wait = 500; !signal.aborted; wait = Math.min(wait * 2, 10_000)) {
    const source = new EventSource(where()), close = () => source.close();
    signal.addEventListener('abort', close);
    for (const [name, listener] of Object.entries(listeners)) source.addEventListener(name, event => listener(JSON.parse(event.data)));
    source.onopen = () => {
      wait = 500;
      report(true);
    };
    await new Promise(resolve => source.onerror = resolve);
    close();
    signal.removeEventListener('abort', close);
    report(false);
    await new Promise(resolve => setTimeout(resolve, wait));
    // An EventSource hides its status, so this finds out whether the session has ended.
    await get('me').catch(() => {});
  }
}
