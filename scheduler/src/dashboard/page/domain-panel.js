// One domain, large, with its controls.

import { asProblem, lookUp, Problem } from "./api.js";
import { allow, confirmed, explain, find, mark, onPress, say, showSentences, write } from "./dom.js";
import { count, rounded, sentence } from "./format.js";
import { choose, order } from "./live.js";
import { drawDomain, rateOf } from "./plot.js";

const panel = /** @type {HTMLDialogElement} */ (find("#panel"));
const complaint = find(".complaint", panel);
const warning = find(".warning", panel);
const forms = [...panel.querySelectorAll("form")];
/** The domain that is shown, as the scheduler names it. */
let name = "";
/** The complaint is about the view, and not about an order. */
let isViewMissing = false;
let openings = 0;

/** @param {Domain} domain */
const hasOwnBudget = (domain) => Object.values(domain.set).some((value) => value !== null);

/**
 * @param {Domain} domain
 * @returns {[string, Tone]}
 */
export function stateOf(domain) {
  if (domain.blocked !== null) return ["blocked", "bad"];
  if (domain.paused) return ["paused", "held"];
  if (domain.refusing) return ["refusing", "warn"];
  return [hasOwnBudget(domain) ? "budget set" : "", "plain"];
}

/** @param {string} typed A domain, a host or a URL. */
export async function openPanel(typed) {
  const turn = ++openings;
  write(find("h2", panel), typed);
  for (const part of [find(".content", panel), find(".badge", panel), complaint, warning]) part.hidden = true;
  for (const form of forms) form.reset();
  choose({ domain: null });
  panel.showModal();
  find(".searching", panel).hidden = false;
  const found = await lookUp(typed).catch(asProblem);
  if (turn !== openings || !panel.open) return;
  find(".searching", panel).hidden = true;
  if (found instanceof Problem) return explain(complaint, sentence(found.message));
  explain(warning, found.warning ?? "");
  choose({ domain: found.name });
}

/** @param {HTMLFormElement} form */
async function submit(form) {
  const fields = { ...Object.fromEntries(new FormData(form)), domain: name, order: form.dataset.order };
  const consequence = warning.hidden
    ? `Every waiting URL on ${name} ends as skipped, and unblocking does not bring it back.`
    : `This blocks ${name} ahead of time: nothing waits for it now, and any later URL on it ends as skipped.`;
  if (fields.order === "block" && !(await confirmed(consequence, "Block the domain"))) return;
  if (await order("domain", fields, complaint)) form.reset();
}

onPress(find(".close", panel), () => panel.close());
// The event comes late, by when the panel may show another domain.
panel.addEventListener("close", () => panel.open || choose({ domain: null }));
for (const form of forms) {
  const undo = find("[data-undo]", form);
  onPress(undo, () => order("domain", { domain: name, order: undo.dataset.undo }, complaint));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    submit(form);
  });
}

/** @param {string} why */
export function showPanelProblem(why) {
  isViewMissing = true;
  say(complaint, sentence(why));
}

/** @param {View} view */
export function showPanel({ domain }) {
  if (domain === null) return;
  if (isViewMissing) say(complaint, "");
  isViewMissing = false;
  name = domain.name;
  if (domain.waiting > 0 || domain.plot.requests.some(Boolean)) warning.hidden = true;
  const rate = rateOf(domain);
  const facts = [
    `${rate === null ? "–" : rounded(rate)} of ${domain.budget.rate} requests a second`,
    `${domain.open} of ${domain.budget.concurrency} open`,
    `${count(domain.waiting, "URL")} waiting`,
  ];
  write(find("h2", panel), name);
  mark(find(".badge", panel), stateOf(domain));
  write(find(".facts", panel), facts.join(" · "));
  drawDomain(find(".plot", panel), domain);
  showSentences(find(".notes", panel), domain.notes);
  say(find(".blocked", panel), domain.blocked === null ? "" : `Blocked: ${domain.blocked}`);
  for (const [part, value] of Object.entries(domain.budget)) {
    find(`[name=${part}]`, panel).setAttribute("placeholder", String(value));
  }
  allow(find("[data-undo=reset]", panel), hasOwnBudget(domain));
  allow(find("[data-undo=resume]", panel), domain.paused);
  allow(find("[data-undo=unblock]", panel), domain.blocked !== null);
  find(".content", panel).hidden = false;
}
