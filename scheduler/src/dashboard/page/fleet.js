// The fleet's figures and throughput, and what keeps it from working.

import { find, showSentences, write } from "./dom.js";
import { ago, count, rounded, sentence, whole } from "./format.js";
import { averaged, drawFleet } from "./plot.js";

const RATE_SECONDS = 5;

/** @param {View} view */
export function showFleet({ fleet, now, namespace, time_zone }) {
  const rate = averaged(fleet.plot.requests, RATE_SECONDS).at(-1) ?? null;
  const troubles = averaged(fleet.plot.troubles, RATE_SECONDS).at(-1) ?? 0;
  const texts = {
    namespace: namespace === "mosey" ? "" : namespace,
    rate: rate === null ? "–" : rounded(rate),
    "rate-note": `${rounded(troubles)} refused or in error`,
    workers: whole(fleet.workers),
    "workers-note": `and ${count(fleet.schedulers, "scheduler")}`,
    backlog: whole(fleet.backlog),
    "backlog-note": `in ${count(fleet.unfinished_jobs, "job")}`,
    tickets: whole(fleet.tickets),
    "tickets-note":
      fleet.unserved > 0
        ? `${whole(fleet.unserved)} more lack a worker`
        : `room for ${whole(fleet.capacity)}`,
    paused: whole(fleet.paused_sites),
    "time-zone": `Times of day are in ${time_zone}, the scheduler's zone.`,
  };
  for (const [id, text] of Object.entries(texts)) write(find(`#${id}`), text);
  drawFleet(find("#throughput"), fleet.plot);

  const obstacles = fleet.obstacles.map(sentence);
  if (fleet.data_lost_at !== null) {
    obstacles.push(
      `Redis lost its data ${ago(fleet.data_lost_at, now)}: records in the store can still be exported`,
    );
  }
  showSentences(find("#obstacles"), obstacles);
}
