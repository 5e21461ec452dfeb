// The API's keys, and how much of its quota each has used.

import { copyOf, find, mark, showRows, write } from "./dom.js";
import { ago, count, whole } from "./format.js";

const section = find("#keys");

/** @param {View} view */
export function showKeys({ keys, now }) {
  showRows(find(".rows", section), keys.items, {
    key: ({ name }) => name,
    create: () => copyOf("key-row"),
    update: (row, { name, tier, usage, flagged, jobs }) => {
      const [used, limit] = usage === null ? [0, 1] : [usage.limit - usage.remaining, usage.limit];
      const quota = usage === null ? "no such tier" : `${whole(used)} of ${whole(limit)} used`;
      write(find(".id", row), name);
      mark(find(".badge", row), [flagged === null ? "" : `flagged ${ago(flagged, now)}`, "warn"]);
      Object.assign(find("progress", row), { max: limit, value: used });
      write(find(".facts", row), `${tier}, ${quota}, ${count(jobs, "unfinished job")}`);
    },
  });
  section.hidden = keys.items.length === 0;
  find("footer", section).hidden = !keys.more;
}
