// Each shard's health. It is read apart from the view, which a shard that hangs holds up.

import { asProblem, Problem, readShards } from "./api.js";
import { find, mark, showRows, write } from "./dom.js";

/** @type {Record<Shard["health"], Tone>} */
const TONES = { up: "good", down: "bad", recovering: "held", full: "warn" };

const section = find("#shards");
/** Null unless a read is under way that is still wanted. */
let reading = /** @type {Promise<Shard[] | Problem> | null} */ (null);

/**
 * @param {HTMLElement} row
 * @param {Shard} shard
 */
function update(row, { number, health }) {
  mark(row, [`${number === 0 ? "home" : number} ${health}`, TONES[health]]);
}

export function hideShards() {
  reading = null;
  section.hidden = true;
}

export async function showShards() {
  if (reading !== null) return;
  const own = readShards().catch(asProblem);
  reading = own;
  const news = await own;
  if (reading !== own) return;
  reading = null;
  const shards = news instanceof Problem ? [] : news;
  showRows(find("ul", section), shards, {
    key: ({ number }) => String(number),
    create: () => Object.assign(document.createElement("li"), { className: "badge" }),
    update,
  });
  const up = shards.filter(({ health }) => health === "up");
  write(find(".facts", section), `${up.length} of ${shards.length} up`);
  section.hidden = shards.length === 0;
}
