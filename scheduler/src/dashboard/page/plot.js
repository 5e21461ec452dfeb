// Plots, as SVG with one unit across for each second, and heights from 0 at the top to 1.

import { rounded } from "./format.js";

const SVG = "http://www.w3.org/2000/svg";

/**
 * Each second's mean over the `span` that it ends. Null until half of that is known.
 * @param {Series} series
 * @param {number} span
 * @returns {Series}
 */
export function averaged(series, span) {
  return series.map((_, index) => {
    const known = series.slice(Math.max(0, index + 1 - span), index + 1).filter((value) => value !== null);
    return known.length < span / 2 ? null : known.reduce((sum, value) => sum + value) / known.length;
  });
}

/**
 * Seconds enough for ten requests, so that a slow budget that is kept does not look like spikes above it.
 * @param {Domain} domain
 */
const spanFor = (domain) => Math.min(60, Math.max(3, Math.ceil(10 / domain.budget.rate)));

/**
 * Null while too little is known.
 * @param {Domain} domain
 */
export const rateOf = (domain) => averaged(domain.plot.requests, spanFor(domain)).at(-1) ?? null;

/**
 * A round number a little above all the values.
 * @param {Series} values
 */
function ceiling(values) {
  const most = 1.1 * Math.max(...values.map((value) => value ?? 0)) || 1;
  const unit = 10 ** Math.floor(Math.log10(most));
  return unit * ([1, 1.5, 2, 3, 4, 6, 8].find((step) => step * unit >= most) ?? 10);
}

/**
 * Only a series' start is ever unknown, so it makes one line.
 * @param {Series} series
 * @param {number} top
 */
function line(series, top) {
  const points = series.flatMap((value, x) => (value === null ? [] : `${x},${(1 - value / top).toFixed(3)}`));
  return points.length > 0 ? `M${points.join(" ")}` : "";
}

/**
 * @param {Series} series
 * @param {number} top
 */
function area(series, top) {
  const outline = line(series, top);
  return outline && `${outline}V1H${series.findIndex((value) => value !== null)}Z`;
}

/**
 * @param {HTMLElement} frame
 * @param {number} seconds
 * @param {number} top
 * @param {Record<string, string>} paths By class, from back to front.
 */
function draw(frame, seconds, top, paths) {
  const isTall = frame.classList.contains("tall");
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", `0 0 ${seconds - 1} 1`);
  svg.setAttribute("preserveAspectRatio", "none");
  const grid = isTall ? `M0,0H${seconds - 1}M0,0.5H${seconds - 1}` : "";
  for (const [name, outline] of Object.entries({ grid, ...paths })) {
    if (outline === "") continue;
    const path = svg.appendChild(document.createElementNS(SVG, "path"));
    path.setAttribute("class", name);
    path.setAttribute("d", outline);
  }
  frame.replaceChildren(svg);
  if (isTall) {
    const scale = frame.appendChild(document.createElement("span"));
    scale.className = "scale";
    scale.textContent = `${rounded(top)}/s`;
  }
}

/**
 * @param {HTMLElement} frame
 * @param {Fleet["plot"]} plot
 */
export function drawFleet(frame, plot) {
  const [rate, troubles] = [averaged(plot.requests, 3), averaged(plot.troubles, 3)];
  const top = ceiling([...rate, ...troubles]);
  draw(frame, rate.length, top, {
    area: area(rate, top),
    troubles: area(troubles, top),
    rate: line(rate, top),
  });
}

/**
 * @param {HTMLElement} frame
 * @param {Domain} domain
 */
export function drawDomain(frame, domain) {
  const { requests, budget, pauses } = domain.plot;
  const rate = averaged(requests, spanFor(domain));
  // Averaged alike, or the rate would seem to exceed a budget that has just been lowered.
  const allowed = averaged(budget, spanFor(domain));
  const top = ceiling([...rate, ...allowed]);
  const bands = (/** @type {boolean} */ byOperator) =>
    pauses
      .filter((band) => band.by_operator === byOperator)
      .map(({ from, to }) => `M${Math.max(0, from - 1)},0H${to - 1}V1H${Math.max(0, from - 1)}Z`)
      .join("");
  draw(frame, rate.length, top, {
    "by-site": bands(false),
    "by-operator": bands(true),
    area: area(rate, top),
    rate: line(rate, top),
    budget: line(allowed, top),
  });
}
