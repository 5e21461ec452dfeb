// The streams and the schedules.

import { copyOf, explain, find, mark, showRows, write } from "./dom.js";
import { ago, count, sentence, whole } from "./format.js";
import { linkToJob } from "./job-link.js";
import { TONES } from "./jobs.js";

/**
 * @param {HTMLElement} row
 * @param {Stream} stream
 */
function updateStream(row, { queue, state }) {
  const counts =
    state === null
      ? "RabbitMQ does not answer"
      : `${count(state.waiting, "message")} waiting · read by ${count(state.consumers, "scheduler")}`;
  mark(find(".badge", row), [state?.consumers === 0 ? "not being read" : "", "warn"]);
  write(find(".queue", row), queue);
  write(find(".facts", row), counts);
}

/**
 * @param {HTMLElement} row
 * @param {Schedule} schedule
 * @param {Time} now
 */
function updateSchedule(row, { cron, timezone, next, last }, now) {
  write(find(".time", row), next);
  write(find(".cron", row), cron);
  write(find(".zone", row), timezone);
  find(".last", row).hidden = last === null;
  if (last === null) return;
  const failed = last.failed > 0 ? `, ${whole(last.failed)} failed` : "";
  write(find(".last .when", row), `Last run ${ago(last.at, now)}${failed}:`);
  linkToJob(find(".last a", row), last.job);
  mark(find(".badge", row), last.state === null ? ["", "plain"] : [last.state, TONES[last.state]]);
}

/**
 * @template {{ name: string }} T
 * @param {"stream" | "schedule"} kind
 * @param {Listing<T>} listing
 * @param {string} age
 * @param {(row: HTMLElement, item: T) => void} update
 */
function showListing(kind, { items, more, problem }, age, update) {
  const section = find(`#${kind}s`);
  const create = (/** @type {T} */ { name }) => {
    const row = copyOf(`${kind}-row`);
    write(find(".name", row), name);
    return row;
  };
  showRows(find(".rows", section), items, { key: ({ name }) => name, create, update });
  write(find("header .time", section), age);
  explain(find(".complaint", section), problem === null ? "" : sentence(problem));
  find("footer", section).hidden = !more;
  section.hidden = items.length === 0 && problem === null;
}

/** @param {View} view */
export function showStanding({ standing, now }) {
  if (standing === null) return;
  const age = `read ${ago(standing.at, now)}`;
  showListing("stream", standing.streams, age, updateStream);
  showListing("schedule", standing.schedules, age, (row, schedule) => updateSchedule(row, schedule, now));
}
