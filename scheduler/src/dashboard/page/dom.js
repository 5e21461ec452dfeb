// Changes to the document. Text only ever goes in as text, and what has not changed is left alone,
// so that focus and selection outlast a refresh.

/**
 * @param {string} selector
 * @param {ParentNode} [within]
 */
export function find(selector, within = document) {
  const found = within.querySelector(selector);
  if (!(found instanceof HTMLElement)) throw new Error(`the page has no ${selector}`);
  return found;
}

/**
 * @param {HTMLElement} element
 * @param {string} text
 */
export function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Writes, and hides an element that has nothing to say.
 * @param {HTMLElement} element
 * @param {string} text
 */
export function say(element, text) {
  write(element, text);
  element.hidden = text === "";
}

/**
 * @param {HTMLElement} badge
 * @param {[string, Tone]} state
 */
export function mark(badge, [text, tone]) {
  say(badge, text);
  badge.dataset.tone = tone;
}

/**
 * Unlike `disabled`, this does not take the focus from a button that was just pressed.
 * @param {HTMLElement} button
 * @param {boolean} usable
 */
export function allow(button, usable) {
  button.setAttribute("aria-disabled", String(!usable));
}

/**
 * @param {HTMLElement} button
 * @param {() => void} action
 */
export function onPress(button, action) {
  button.addEventListener("click", () => {
    if (button.getAttribute("aria-disabled") !== "true") action();
  });
}

/** @param {string} id A template's. */
export function copyOf(id) {
  const template = /** @type {HTMLTemplateElement} */ (find(`#${id}`));
  return /** @type {HTMLElement} */ (find("li", template.content).cloneNode(true));
}

/**
 * Gives a list one row for each item, keeping the rows that it has.
 * @template T
 * @param {HTMLElement} list
 * @param {T[]} items
 * @param {{ key: (item: T) => string, create: (item: T) => HTMLElement, update?: (row: HTMLElement, item: T) => void }} kind
 */
export function showRows(list, items, { key, create, update }) {
  const focused = document.activeElement;
  const old = new Map([...list.children].map((row) => [row.getAttribute("data-key"), row]));
  const rows = items.map((item) => {
    const row = /** @type {HTMLElement} */ (old.get(key(item)) ?? create(item));
    old.delete(key(item));
    row.dataset.key = key(item);
    update?.(row, item);
    return row;
  });
  for (const row of [...list.children]) {
    if (!rows.some((kept) => kept === row)) row.remove();
  }
  rows.forEach((row, index) => {
    if (list.children[index] !== row) list.insertBefore(row, list.children[index] ?? null);
  });
  if (focused instanceof HTMLElement && focused !== document.activeElement && list.contains(focused)) {
    focused.focus({ preventScroll: true });
  }
}

/**
 * As `say`, and what stands between backticks is set as code.
 * @param {HTMLElement} element
 * @param {string} text
 */
export function explain(element, text) {
  element.hidden = text === "";
  if (element.textContent === text.replaceAll("`", "")) return;
  const parts = text
    .split("`")
    .map((textContent, index) =>
      Object.assign(document.createElement(index % 2 ? "code" : "span"), { textContent }),
    );
  element.replaceChildren(...parts);
}

/**
 * @param {HTMLElement} list
 * @param {string[]} sentences
 */
export function showSentences(list, sentences) {
  const create = (/** @type {string} */ sentence) => {
    const row = document.createElement("li");
    explain(row, sentence);
    return row;
  };
  showRows(list, sentences, { key: (sentence) => sentence, create });
  list.hidden = sentences.length === 0;
}

/**
 * Returns the function that shows where in the pages a list is.
 * @param {HTMLElement} nav
 * @param {(number: number) => void} turnTo
 */
export function pager(nav, turnTo) {
  const [previous, next] = [find(":first-child", nav), find(":last-child", nav)];
  let number = 0;
  onPress(previous, () => turnTo(number - 1));
  onPress(next, () => turnTo(number + 1));
  return (/** @type {Page<unknown>} */ page) => {
    number = page.number;
    nav.hidden = number === 0 && !page.more;
    write(find("span", nav), `Page ${number + 1}`);
    allow(previous, number > 0);
    allow(next, page.more);
    if (number > 0 && page.items.length === 0) turnTo(number - 1);
  };
}

/**
 * @param {string} consequence
 * @param {string} action The label of the button that goes ahead.
 * @returns {Promise<boolean>}
 */
export function confirmed(consequence, action) {
  const dialog = /** @type {HTMLDialogElement} */ (find("#confirm"));
  write(find("p", dialog), consequence);
  write(find("[value=yes]", dialog), action);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}
