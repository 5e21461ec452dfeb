// One job, with its options, its failures by reason, and the order to retry them. The page's address says which.

import { asProblem, Problem, readJob, sendOrder } from "./api.js";
import { allow, copyOf, explain, find, onPress, say, showRows, write } from "./dom.js";
import { count, sentence, whole } from "./format.js";
import { leaveJob, linkedJob } from "./job-link.js";
import { showProgress } from "./jobs.js";

/** A job that has ended is in the store, which is not to be read every second. */
const STORED_MS = 15_000;

const panel = /** @type {HTMLDialogElement} */ (find("#job"));
const button = find(".retry", panel);
const receipt = find(".receipt", panel);
const refusal = find(".refusal", panel);
const complaint = find(".missing", panel);

/**
 * One for each opening, so that a late reply is known for what it is. `due` is when to read it again.
 * @type {{ id: string, job: JobView | null, due: number, reads: number } | null}
 */
let shown = null;
/** @type {Time} */
let now = 0;

async function read() {
  const own = shown;
  if (own === null) return;
  const turn = ++own.reads;
  own.due = Number.POSITIVE_INFINITY;
  const news = await readJob(own.id).catch(asProblem);
  if (own !== shown || turn !== own.reads) return;
  const isProblem = news instanceof Problem;
  const isFromStore = isProblem ? news.code === "no_such_job" : news.is_stored;
  own.due = performance.now() + (isFromStore ? STORED_MS : 0);
  own.job = isProblem ? null : news;
  explain(complaint, isProblem ? sentence(news.message) : "");
  draw();
}

async function retry() {
  const own = shown;
  if (own === null) return;
  allow(button, false);
  const news = await sendOrder("retry", { job: own.id }).catch(asProblem);
  if (own !== shown) return;
  allow(button, true);
  explain(refusal, news instanceof Problem ? sentence(news.message) : "");
  say(receipt, news instanceof Problem ? "" : (news?.message ?? ""));
  read();
}

/**
 * @param {HTMLElement} row
 * @param {JobProblem} problem
 */
function updateProblem(row, { outcome, reason, status, count, url, detail }) {
  row.dataset.tone = outcome === "failed" ? "bad" : "plain";
  write(find(".badge", row), reason.replaceAll("_", " ") + (status === null ? "" : ` with ${status}`));
  write(find("b", row), `${whole(count)} ${outcome}`);
  write(find(".url", row), url);
  write(find(".detail", row), detail);
}

/** @param {JobOption} option */
function createOption({ name, value }) {
  const row = copyOf("option-row");
  write(find("code", row), name);
  write(find("span", row), value);
  return row;
}

function draw() {
  const job = shown?.job ?? null;
  find(".content", panel).hidden = job === null;
  find(".badge", panel).hidden = job === null;
  if (job === null) return;
  showProgress(panel, job, now);
  const origin = [
    job.key !== null && `Started with the API key ${job.key}.`,
    job.retries > 0 && `Retried ${count(job.retries, "time")}.`,
  ];
  say(find(".origin", panel), origin.filter(Boolean).join(" "));
  showRows(find(".problems", panel), job.problems, {
    key: ({ reason, status }) => `${reason} ${status}`,
    create: () => copyOf("problem-row"),
    update: updateProblem,
  });
  find(".empty", panel).hidden = job.problems.length > 0;
  const needsCommand = job.has_credentials && job.ended !== null && job.counts.failed > 0;
  const advice = `Its credentials are not kept. To retry it, give them to \`mosey retry ${job.id}\`.`;
  explain(find(".advice", panel), needsCommand ? advice : "");
  showRows(find(".options", panel), job.options, {
    key: ({ name, value }) => `${name} ${value}`,
    create: createOption,
  });
}

function close() {
  shown = null;
  leaveJob();
  panel.close();
}

function followAddress() {
  const id = linkedJob();
  if (id === (shown?.id ?? null)) return;
  if (id === null) return close();
  shown = { id, job: null, due: 0, reads: 0 };
  write(find("h2 code", panel), id);
  for (const line of [receipt, refusal, complaint]) say(line, "");
  allow(button, true);
  draw();
  panel.showModal();
  read();
}

onPress(button, retry);
onPress(find(".close", panel), close);
// For Escape. The event comes late, by when the panel may show another job.
panel.addEventListener("close", () => panel.open || shown === null || close());
addEventListener("hashchange", () => find("main").hidden || followAddress());

/** @param {View} view */
export function showJobPanel(view) {
  now = view.now;
  followAddress();
  if (shown !== null && shown.due <= performance.now()) read();
  draw();
}
