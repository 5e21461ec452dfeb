// Hands each view to the page's parts, or says why there is none.

import { Problem } from "./api.js";
import { find, mark, say } from "./dom.js";
import { showPanel, showPanelProblem } from "./domain-panel.js";
import { showDomains } from "./domains.js";
import { showFailures } from "./failures.js";
import { showFleet } from "./fleet.js";
import { showJobPanel } from "./job-panel.js";
import { showJobs } from "./jobs.js";
import { showKeys } from "./keys.js";
import { choice, choose, follow } from "./live.js";
import { hideLogin, showLogin } from "./login.js";
import { hideShards, showShards } from "./shards.js";
import { showStanding } from "./standing.js";

const main = find("main");
const PARTS = [
  showFleet,
  showJobs,
  showJobPanel,
  showDomains,
  showPanel,
  showFailures,
  showStanding,
  showKeys,
];

/** @param {Problem} problem */
function showProblem({ code, message }) {
  if (code === "redis_unavailable") showShards();
  else hideShards();
  if (code === "no_key") {
    mark(find("#link"), ["logged out", "warn"]);
    say(find("#outage"), "");
    main.hidden = true;
    showLogin(message);
    return;
  }
  showPanelProblem(message);
  if (code === "invalid_request" && choice.domain !== null) {
    // What was looked up is not a domain. The rest of the page goes on.
    choose({ domain: null });
    return;
  }
  mark(find("#link"), ["offline", "bad"]);
  say(find("#outage"), `${message} ${main.hidden ? "" : "What is below is out of date. "}Trying again.`);
  main.classList.add("stale");
}

/** @param {View} view */
function showView(view) {
  hideLogin();
  mark(find("#link"), ["live", "good"]);
  say(find("#outage"), "");
  main.classList.remove("stale");
  main.hidden = false;
  for (const show of PARTS) show(view);
  showShards();
}

follow((news) => (news instanceof Problem ? showProblem(news) : showView(news)));
