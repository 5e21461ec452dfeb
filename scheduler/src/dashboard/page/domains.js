// A page of domains, each with its rate against its budget.

import { copyOf, find, mark, onPress, pager, say, showRows, write } from "./dom.js";
import { openPanel, stateOf } from "./domain-panel.js";
import { rounded, whole } from "./format.js";
import { choice, choose } from "./live.js";
import { drawDomain, rateOf } from "./plot.js";

const section = find("#domains");
const showPage = pager(find(".pager", section), (number) => choose({ domains_page: number }));

onPress(find("#list-busy"), () => choose({ ordered: false, domains_page: 0 }));
onPress(find("#list-ordered"), () => choose({ ordered: true, domains_page: 0 }));
find("#lookup").addEventListener("submit", (event) => {
  event.preventDefault();
  openPanel(/** @type {HTMLInputElement} */ (find("#lookup input")).value);
});

/** @param {Domain} domain */
function create({ name }) {
  const row = copyOf("domain-row");
  write(find(".name", row), name);
  onPress(find(".name", row), () => openPanel(name));
  return row;
}

/**
 * @param {HTMLElement} row
 * @param {Domain} domain
 */
function update(row, domain) {
  const rate = rateOf(domain);
  mark(find(".badge", row), stateOf(domain));
  write(
    find(".facts", row),
    `${whole(domain.waiting)} waiting · ${domain.open} of ${domain.budget.concurrency} open`,
  );
  write(find(".pace b", row), rate === null ? "–" : `${rounded(rate)}/s`);
  write(find(".pace span", row), `of ${domain.budget.rate}/s`);
  drawDomain(find(".plot", row), domain);
}

/** @param {View} view */
export function showDomains({ domains }) {
  const ifEmpty = choice.ordered
    ? "No domain is paused, blocked or given its own budget. Look one up to do that."
    : "No domain has URLs waiting. Look one up to see or change its budget.";
  find("#list-busy").setAttribute("aria-pressed", String(!choice.ordered));
  find("#list-ordered").setAttribute("aria-pressed", String(choice.ordered));
  showRows(find(".rows", section), domains.items, { key: (domain) => domain.name, create, update });
  say(find(".empty", section), domains.items.length > 0 ? "" : ifEmpty);
  find("footer", section).hidden = domains.items.length === 0;
  showPage(domains);
}
