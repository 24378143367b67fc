// What actions do to one element. A thrown string is an error for the model.

// find takes a reference's number or a CSS selector.
function find(name) {
  if (/^\d+$/.test(name)) {
    const el = known.elements.get(Number(name))?.deref();
    if (!el?.isConnected) throw `the page has no element e${name} now; read it again`;
    return el;
  }
  let el;
  try {
    el = document.querySelector(name);
  } catch {
    throw `${name} is neither a reference such as e12 nor a CSS selector`;
  }
  if (!el) throw `nothing matches ${name}; read the page for its references`;
  return el;
}

// drawn waits until what has changed is on the screen. A frame that is out of sight may never be drawn.
const drawn = () => new Promise(done => {
  requestAnimationFrame(() => requestAnimationFrame(done));
  setTimeout(done, 500);
});

// reveal scrolls an element into view and returns its box.
async function reveal(name) {
  const el = find(name);
  el.scrollIntoView({block: 'center', inline: 'center', behavior: 'instant'});
  await drawn();
  const {x, y, width, height} = el.getBoundingClientRect();
  if (!width || !height) throw 'the element is not visible; read the page again';
  return {x, y, width, height};
}

// inside returns where an iframe's content begins.
function inside(name) {
  const el = find(name), {x, y} = el.getBoundingClientRect(), style = getComputedStyle(el);
  return {x: x + el.clientLeft + parseFloat(style.paddingLeft), y: y + el.clientTop + parseFloat(style.paddingTop)};
}

// aim returns a point at which a click reaches an element.
async function aim(name) {
  const el = find(name);
  if (el.matches(':disabled')) throw 'the element is disabled';
  if (el instanceof HTMLSelectElement) throw 'this is a select; use the action type with the text of an option';
  await reveal(name);
  let hit;
  for (const part of el.getClientRects()) {
    const x = (Math.max(part.left, 0) + Math.min(part.right, innerWidth)) / 2;
    const y = (Math.max(part.top, 0) + Math.min(part.bottom, innerHeight)) / 2;
    hit = el.getRootNode().elementFromPoint(x, y);
    if (el.contains(hit) || hit?.closest('label')?.control === el || hit && hit === el.getRootNode().host) return {x, y};
  }
  throw `the element is covered by <${hit?.localName ?? 'nothing visible'}>; close what lies over it, or click it with a script`;
}

function changed(el) {
  for (const type of ['input', 'change']) el.dispatchEvent(new Event(type, {bubbles: true, composed: true}));
}

function choose(select, text) {
  const options = [...select.options].filter(option => !option.disabled), wanted = squeeze(text).toLowerCase();
  const option = options.find(o => squeeze(o.label).toLowerCase() === wanted) ?? options.find(o => o.value === text);
  if (!option) throw `there is no option ${quote(text)}; there are ${options.slice(0, 300).map(o => quote(o.label)).join(', ')}`;
  option.selected = true;
  changed(select);
}

// fill sets a control that takes no keys, or selects another's content and reports that it wants typing.
function fill(name, text) {
  const el = find(name);
  if (el.matches(':disabled') || el.readOnly) throw 'the element is disabled or read-only';
  const input = el instanceof HTMLInputElement;
  const typed = el.isContentEditable || el instanceof HTMLTextAreaElement ||
    input && ['text', 'search', 'url', 'tel', 'email', 'password', 'number'].includes(el.type);
  const set = input && ['date', 'time', 'datetime-local', 'month', 'week', 'color', 'range'].includes(el.type);
  if (!typed && !set && !(el instanceof HTMLSelectElement)) throw 'the element takes no text; click it, or give a textbox or a select';
  el.focus();
  if (typed) {
    // Keys go to whatever has the focus.
    if (!el.getRootNode().activeElement?.contains(el)) throw 'the element cannot take the focus; it may be hidden or behind a dialog';
    if (el.select) el.select();
    else getSelection().selectAllChildren(el);
  } else if (set) {
    el.value = text;
    if (text && !el.value) throw `that does not fit a ${el.type} field; write dates as 2030-01-31 and times as 23:59`;
    changed(el);
  } else {
    choose(el, text);
  }
  return typed;
}

// scroll moves the pane that holds an element. With none it moves the page, or else the pane in its middle.
async function scroll(name, direction) {
  const page = document.scrollingElement ?? document.documentElement;
  const overflows = el => el.scrollHeight > el.clientHeight + 1;
  let pane = name ? find(name) : overflows(page) ? page : document.elementFromPoint(innerWidth / 2, innerHeight / 2);
  while (pane && pane !== page && !(overflows(pane) && /auto|scroll/.test(getComputedStyle(pane).overflowY))) {
    pane = pane.parentElement ?? pane.getRootNode().host;
  }
  pane ??= page;
  const step = pane.clientHeight * 0.9;
  const top = {up: -step, down: step, top: -pane.scrollHeight, bottom: pane.scrollHeight}[direction];
  if (top === undefined) await reveal(name);
  else pane.scrollBy({top, behavior: 'instant'});
  await drawn();
  const from = Math.round(pane.scrollTop);
  return `Pixels ${from} to ${from + pane.clientHeight} of ${pane.scrollHeight} are in view.`;
}
