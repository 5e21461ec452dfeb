// A job's address within the page.

import { write } from "./dom.js";

/**
 * @param {HTMLElement} link
 * @param {string} id
 */
export function linkToJob(link, id) {
  link.setAttribute("href", `#job=${id}`);
  write(link, id);
}

export const linkedJob = () => location.hash.match(/^#job=(.+)/)?.[1] ?? null;

export function leaveJob() {
  if (linkedJob() !== null) history.replaceState(null, "", location.pathname + location.search);
}
