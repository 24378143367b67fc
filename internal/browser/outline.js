// The outline of one document. Nothing here cuts a text short: a secret that was cut could not be hidden.

// The references of this document. A symbol is out of reach of elements' ids, which become globals.
const known = globalThis[Symbol.for('refs')] ??= {numbers: new WeakMap(), elements: new Map()};

const squeeze = text => (text ?? '').replace(/\s+/g, ' ').trim();
const quote = text => JSON.stringify(squeeze(text));
const complete = () => document.readyState === 'complete';

const actingRoles = new Set(['button', 'link', 'checkbox', 'radio', 'switch', 'tab', 'option', 'combobox', 'slider',
  'menuitem', 'menuitemcheckbox', 'menuitemradio', 'treeitem', 'textbox', 'searchbox']);

// children are the nodes that are drawn within a node.
function children(node) {
  if (node.shadowRoot) return node.shadowRoot.childNodes;
  if (node instanceof HTMLSlotElement && node.assignedNodes().length) return node.assignedNodes();
  if (node instanceof HTMLDetailsElement && !node.open) return node.querySelectorAll(':scope > summary');
  return node.childNodes;
}

function label(el) {
  const named = (el.getAttribute('aria-labelledby') ?? '').split(' ').map(id => el.getRootNode().getElementById(id)?.innerText);
  return squeeze(named.join(' ')) || el.getAttribute('aria-label') || el.getAttribute('alt') || el.getAttribute('title') || '';
}

function states(el) {
  const is = name => el.getAttribute('aria-' + name) === 'true';
  return [(el.checked === true || is('checked')) && 'checked', is('selected') && 'selected', is('expanded') && 'expanded',
    (el.matches(':disabled') || is('disabled')) && 'disabled'];
}

// field describes a form control.
function field(el) {
  const ownText = [...el.labels?.[0]?.childNodes ?? []].filter(node => !node.contains(el)).map(node => node.textContent);
  const name = quote(squeeze(ownText.join('')) || label(el) || el.placeholder || el.name);
  if (el instanceof HTMLSelectElement) {
    const options = [...el.options].map(option => quote(option.label));
    return ['select', name, '=', [...el.selectedOptions].map(option => quote(option.label)).join(', '),
      'of', options.slice(0, 30).join(', '), options.length > 30 && `and ${options.length - 30} more`];
  }
  if (['submit', 'button', 'reset', 'image'].includes(el.type)) return ['button', quote(el.value || label(el) || el.type)];
  if (['checkbox', 'radio', 'file'].includes(el.type)) return [el.type, name];
  if (el.type === 'password') return ['password', name, el.value && '(filled)'];
  return [el.type === 'text' ? 'textbox' : el.type, name, el.value && '= ' + quote(el.value)];
}

// role says how an element with content of its own is acted on, if it is.
function role(el, style, inPointer) {
  if (actingRoles.has(el.getAttribute('role'))) return el.getAttribute('role');
  if (el.matches('a[href]')) return 'link';
  if (el.matches('button, summary')) return 'button';
  if (el.isContentEditable && !el.parentElement?.isContentEditable) return 'textbox';
  if (el.hasAttribute('onclick') || style.cursor === 'pointer' && !inPointer) return 'clickable';
  return '';
}

// destination is a link's address, where that is short enough to be worth its room.
function destination(el) {
  if (!(el instanceof HTMLAnchorElement) || !el.protocol.startsWith('http') || el.getAttribute('href').startsWith('#')) return '';
  const address = el.origin === location.origin ? el.href.slice(el.origin.length) : el.href;
  return address.length <= 120 && address;
}

function outline(lastRef, room) {
  const lines = [], frames = {}, refs = [];
  let line = '', prefix = '', joined = 0;

  const ref = el => {
    if (!known.numbers.has(el)) {
      known.numbers.set(el, ++lastRef);
      known.elements.set(lastRef, new WeakRef(el));
    }
    refs.push(known.numbers.get(el));
    return 'e' + refs.at(-1);
  };
  const add = text => {
    if ((room -= text.length) >= 0) line += text;
  };
  const mark = (el, ...words) => add(` [${[ref(el), ...words, ...states(el)].filter(Boolean).join(' ')}] `);
  // endLine does not break a table's row, or the content of a link or a button.
  const endLine = () => {
    if (joined) {
      line += ' ';
      return;
    }
    if (squeeze(line)) {
      lines.push(prefix + squeeze(line));
      prefix = '';
    }
    line = '';
  };
  const ownLine = () => {
    const was = joined;
    joined = 0;
    endLine();
    joined = was;
  };

  function text(node, style) {
    if (style.visibility !== 'visible') return;
    if (!style.whiteSpace.startsWith('pre')) return add(node.data.replace(/\s+/g, ' '));
    node.data.split('\n').forEach((part, i) => {
      if (i > 0) endLine();
      add(part);
    });
  }

  // leaf writes an element whose content is not text, and reports whether it is one.
  function leaf(el, style, inPointer) {
    if (!el.matches('input, textarea, select, iframe, frame, img, canvas, svg, video')) return false;
    const {width, height} = el.getBoundingClientRect();
    if (style.visibility !== 'visible') return true;
    if (el.matches('input, textarea, select')) {
      mark(el, ...field(el));
    } else if (el.matches('iframe, frame')) {
      if (width < 10 || height < 10) return true;
      ownLine();
      mark(el, 'frame', label(el) && quote(label(el)));
      if (room >= 0) frames[lines.length] = refs.at(-1);
      ownLine();
    } else if (width >= 64 && height >= 32 || role(el, style, inPointer)) {
      mark(el, el.localName === 'video' ? 'video' : 'image', label(el) && quote(label(el)));
    } else {
      add(` ${label(el)} `);
    }
    return true;
  }

  function walk(el, inPointer) {
    const style = getComputedStyle(el);
    if (room < 0 || style.display === 'none' || el.matches('noscript') || leaf(el, style, inPointer)) return;
    const cell = style.display === 'table-cell';
    const block = el.matches('br') || !cell && !/^(inline|contents|ruby)/.test(style.display);
    const acts = style.visibility === 'visible' && !el.matches('html, body') && role(el, style, inPointer);
    const joins = acts || style.display === 'table-row' && !el.querySelector('table');

    if (block) endLine();
    if (cell && el.previousElementSibling) add(' | ');
    const marker = /^h[1-6]$/.test(el.localName) ? '#'.repeat(el.localName[1]) + ' ' : el.localName === 'li' ? '- ' : '';
    if (marker && !joined) prefix = marker;
    if (acts) add(` [${ref(el)} ${acts} `);
    const before = line.length;
    if (joins) joined++;
    for (const child of children(el)) {
      if (child.nodeType === Node.TEXT_NODE) text(child, style);
      if (child.nodeType === Node.ELEMENT_NODE) walk(child, inPointer || Boolean(acts) || style.cursor === 'pointer');
    }
    if (joins) joined--;
    if (acts) {
      const more = [!squeeze(line.slice(before)) && label(el), destination(el) && '-> ' + destination(el), ...states(el)];
      line = line.trimEnd();
      add(more.filter(Boolean).map(word => ' ' + word).join('') + '] ');
    }
    if (block) endLine();
    if (marker && !joined) prefix = '';
  }

  if (document.documentElement) walk(document.documentElement, false);
  endLine();
  return {title: document.title, url: location.href, status: performance.getEntriesByType('navigation')[0]?.responseStatus,
    lines, frames, refs, lastRef, cut: room < 0};
}
