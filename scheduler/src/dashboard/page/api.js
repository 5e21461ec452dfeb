// The scheduler's routes.

import { currentKey, dropKey, keepKey } from "./login.js";

const TIMEOUT_MS = 8000;

/** A request that was not served. The message is a sentence for people. */
export class Problem extends Error {
  /**
   * @param {string} code
   * @param {string} message
   */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** @param {unknown} error */
export function asProblem(error) {
  if (error instanceof Problem) return error;
  throw error;
}

/**
 * @param {string} route
 * @param {RequestInit} [options]
 * @returns {Promise<unknown>}
 */
async function request(route, options) {
  // Relative, for a proxy's prefix, and without any login in the page's address, which fetch refuses.
  const url = new URL(`dashboard/${route}`, location.origin + location.pathname);
  const key = currentKey();
  const headers = new Headers(options?.headers);
  if (key !== null) headers.set("x-api-key", key);
  let reply;
  let body;
  try {
    reply = await fetch(url, { ...options, headers, signal: AbortSignal.timeout(TIMEOUT_MS) });
    body = reply.status === 204 ? null : await reply.json();
  } catch {
    throw new Problem("unreachable", "The scheduler does not answer.");
  }
  if (reply.ok) {
    // Unless the user has logged out meanwhile, or given another key.
    if (key !== null && key === currentKey()) keepKey(reply.headers.get("x-mosey-key") ?? key);
    return body;
  }
  // The 429 is for too many requests without a valid key.
  if (reply.status === 401 || body?.error === "rate_limit_exceeded") {
    if (key === null) throw new Problem("no_key", "");
    dropKey(key);
    if (currentKey() !== null) return request(route, options);
    throw new Problem("no_key", "That key is wrong, or no longer valid.");
  }
  const detail = body?.detail ?? `the reply was ${reply.status}`;
  const lead = body?.error === "redis_unavailable" ? "The scheduler cannot reach Redis: " : "";
  throw new Problem(body?.error ?? "unreachable", `${lead}${detail}.`);
}

/** @param {Choice} choice */
export async function readView(choice) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(choice)) {
    if (value !== null) query.set(name, String(value));
  }
  return /** @type {View} */ (await request(`view?${query}`));
}

/** @param {string} id */
export async function readJob(id) {
  return /** @type {JobView} */ (await request(`job-view?${new URLSearchParams({ id })}`));
}

/** @param {string} domain As it was typed. */
export async function lookUp(domain) {
  return /** @type {Lookup} */ (await request(`lookup?${new URLSearchParams({ domain })}`));
}

export async function readShards() {
  return /** @type {Shard[]} */ (await request("shards"));
}

/**
 * @param {"job" | "domain" | "retry"} route
 * @param {Record<string, unknown>} fields
 */
export async function sendOrder(route, fields) {
  const headers = { "content-type": "application/json", "x-mosey-dashboard": "1" };
  const receipt = await request(route, { method: "POST", headers, body: JSON.stringify(fields) });
  return /** @type {{ message: string } | null} */ (receipt);
}
