// The operator's key, from a link or from the form.
//
// It is kept in localStorage, which belongs to this scheme, host and port. A cookie would also go to every
// other port of the host, and with requests that other sites' pages make.

import { find, say } from "./dom.js";

/** With the path, since a proxy may serve several fleets under one origin. */
const STORED = `mosey key ${location.pathname}`;

const form = find("#login");
const field = /** @type {HTMLInputElement} */ (find("input", form));

/**
 * A key that the scheduler has not accepted yet. It is not stored, so a wrong link logs nobody out.
 * @type {string | null}
 */
let offered = null;
/** @type {string | null} */
let accepted = null;

/**
 * A browser that blocks storage throws, and the login then lasts as long as the page.
 * @template T
 * @param {(storage: Storage) => T} use
 */
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

export function currentKey() {
  return offered ?? withStorage((storage) => storage.getItem(STORED)) ?? accepted;
}

/** @param {string} key */
export function keepKey(key) {
  offered = null;
  accepted = key;
  withStorage((storage) => storage.setItem(STORED, key));
}

/** @param {string} key */
export function dropKey(key) {
  if (offered === key) offered = null;
  if (accepted === key) accepted = null;
  withStorage((storage) => storage.getItem(STORED) === key && storage.removeItem(STORED));
}

/** @param {string} text */
function offer(text) {
  // Every key is ASCII, and fetch throws on a header that is not.
  offered = text.trim().replace(/[^!-~]/g, "?");
}

function takeKeyFromLink() {
  const key = location.hash.match(/^#key=(.+)/)?.[1];
  if (key === undefined) return;
  offer(key);
  history.replaceState(null, "", location.pathname + location.search);
}

/** @param {string} complaint */
export function showLogin(complaint) {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  say(find(".complaint", form), complaint);
  find("#logout").hidden = true;
  form.hidden = false;
  field.focus();
}

export function hideLogin() {
  form.hidden = true;
  find("#logout").hidden = currentKey() === null;
}

/** @param {() => void} tryKey */
export function watchForKeys(tryKey) {
  takeKeyFromLink();
  // A link that is opened in a tab that has the page does not load it again.
  addEventListener("hashchange", () => {
    takeKeyFromLink();
    tryKey();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    offer(field.value);
    field.value = "";
    tryKey();
  });
  find("#logout").addEventListener("click", () => {
    dropKey(currentKey() ?? "");
    location.reload();
  });
  // Another tab has logged in or out.
  addEventListener("storage", () => {
    accepted = null;
    tryKey();
  });
}
