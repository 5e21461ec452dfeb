// The URLs that failed last. A crawled URL is never a link: only its job and its trace are.

import { copyOf, find, showRows, write } from "./dom.js";
import { ago } from "./format.js";
import { linkToJob } from "./job-link.js";

const section = find("#failures");

/** @param {Failure} failure */
function create({ job, url, reason, detail, trace_id, trace_url }) {
  const row = copyOf("failure-row");
  write(find(".url", row), url);
  write(find(".badge", row), reason.replaceAll("_", " "));
  write(find(".detail", row), detail);
  linkToJob(find(".job", row), job);
  if (trace_url !== null) {
    const link = find(".trace", row).appendChild(document.createElement("a"));
    Object.assign(link, { href: trace_url, target: "_blank", rel: "noreferrer", textContent: "Trace" });
  } else if (trace_id !== null) {
    row.appendChild(document.createElement("code")).textContent = `trace ${trace_id}`;
  }
  return row;
}

/** @param {View} view */
export function showFailures({ failures, now }) {
  showRows(find(".rows", section), failures, {
    key: ({ at, job, url }) => `${at} ${job} ${url}`,
    create,
    update: (row, { at }) => write(find(".time", row), ago(at, now)),
  });
  find(".empty", section).hidden = failures.length > 0;
}
