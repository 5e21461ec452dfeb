// The jobs, and their controls.

import { confirmed, copyOf, find, mark, onPress, pager, showRows, showSentences, write } from "./dom.js";
import { ago, bytes, whole } from "./format.js";
import { linkToJob } from "./job-link.js";
import { choose, order } from "./live.js";

/** @type {Record<Job["state"], Tone>} */
export const TONES = { running: "good", paused: "held", done: "plain", cancelled: "plain" };

const section = find("#jobs");
const showPage = pager(find(".pager", section), (number) => choose({ jobs_page: number }));

/** @param {Job} job */
function create({ id }) {
  const row = copyOf("job-row");
  const give = (/** @type {string} */ name) =>
    order("job", { job: id, order: name }, find(".complaint", section));
  linkToJob(find(".id", row), id);
  onPress(find(".toggle", row), () => give(row.dataset.state === "paused" ? "resume" : "pause"));
  onPress(find(".cancel", row), async () => {
    const consequence = `Job ${id} cannot be resumed once it is cancelled. Its records so far are kept.`;
    if (await confirmed(consequence, "Cancel the job")) give("cancel");
  });
  return row;
}

/**
 * @param {Job} job
 * @param {Time} now
 */
function timing(job, now) {
  if (job.ended !== null) return `ended ${ago(job.ended, now)}`;
  return job.time_left === null ? `started ${ago(job.created, now)}` : `about ${job.time_left} left`;
}

/**
 * @param {HTMLElement} row A row of the list, or the job's own panel.
 * @param {Job} job
 * @param {Time} now
 */
export function showProgress(row, job, now) {
  const { accepted, settled, fetched, unchanged, cached, skipped, failed } = job.counts;
  const facts = [
    job.name,
    `${whole(fetched)} fetched`,
    unchanged > 0 && `${whole(unchanged)} unchanged`,
    cached > 0 && `${whole(cached)} cached`,
    skipped > 0 && `${whole(skipped)} skipped`,
    failed > 0 && `${whole(failed)} failed`,
    bytes(job.counts.bytes),
    job.priority !== 0 && `priority ${job.priority}`,
  ];
  Object.assign(row.dataset, { state: job.state, tone: TONES[job.state] });
  mark(find(".badge", row), [job.state, TONES[job.state]]);
  find("progress", row).setAttribute("value", String(settled / Math.max(1, accepted)));
  write(find(".settled", row), `${whole(settled)} of ${whole(accepted)} URLs`);
  write(find(".time", row), timing(job, now));
  write(find(".facts", row), facts.filter(Boolean).join(" · "));
  showSentences(find(".notes", row), job.notes);
}

/** @param {View} view */
export function showJobs({ jobs, now }) {
  showRows(find(".rows", section), jobs.items, {
    key: (job) => job.id,
    create,
    update: (row, job) => {
      showProgress(row, job, now);
      write(find(".toggle", row), job.state === "paused" ? "Resume" : "Pause");
      find(".orders", row).hidden = job.ended !== null;
    },
  });
  find(".empty", section).hidden = jobs.items.length > 0;
  showPage(jobs);
}
