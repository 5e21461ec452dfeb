// Keeps the view fresh: every second, and at once after a choice or an order.

import { asProblem, Problem, readView, sendOrder } from "./api.js";
import { explain } from "./dom.js";
import { sentence } from "./format.js";
import { watchForKeys } from "./login.js";

const REFRESH_MS = 1000;

/** @type {Choice} */
export const choice = { jobs_page: 0, domains_page: 0, ordered: false, domain: null };

/** @type {(news: View | Problem) => void} */
let listener = () => {};
let latest = 0;
let timer = 0;

async function refresh() {
  clearTimeout(timer);
  const turn = ++latest;
  const news = await readView(choice).catch(asProblem);
  if (turn !== latest) return;
  // A tab that nobody sees costs Redis nothing, and one with no key would use up its address's limit.
  const lacksKey = news instanceof Problem && news.code === "no_key";
  if (!document.hidden && !lacksKey) timer = setTimeout(refresh, REFRESH_MS);
  listener(news);
}

/** @param {typeof listener} show */
export function follow(show) {
  listener = show;
  document.addEventListener("visibilitychange", refresh);
  watchForKeys(refresh);
  refresh();
}

/** @param {Partial<Choice>} changes */
export function choose(changes) {
  Object.assign(choice, changes);
  refresh();
}

/**
 * Resolves to whether the order was taken. If not, `complaint` says why.
 * @param {"job" | "domain"} route
 * @param {Record<string, unknown>} fields
 * @param {HTMLElement} complaint
 */
export async function order(route, fields, complaint) {
  const news = await sendOrder(route, fields).catch(asProblem);
  explain(complaint, news instanceof Problem ? sentence(news.message) : "");
  refresh();
  return !(news instanceof Problem);
}
