// Asks the admin port. The token is kept for this tab alone, and is sent only as a header.

const TOKEN = "sluicegate.token";
/** Longer than an instance waits for another. One that hangs must not leave old figures standing. */
const PATIENCE_MS = 15_000;

export class ApiError extends Error {
  /** @param {number} status 0 if there was no answer. @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export function hasToken() {
  return sessionStorage.getItem(TOKEN) !== null;
}

/** @param {string | null} token */
export function setToken(token) {
  if (token === null) sessionStorage.removeItem(TOKEN);
  else sessionStorage.setItem(TOKEN, token);
}

/** @typedef {Record<string, string | number | bigint | null | undefined>} Query */

/** Leaves out what has no value. @param {string} path @param {Query} query */
export function withQuery(path, query) {
  const given = Object.entries(query).filter(([, value]) => (value ?? "") !== "");
  const text = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return text ? `${path}?${text}` : path;
}

/**
 * Paths are relative, so the console works under a proxy's prefix.
 * @param {string} path @param {AbortSignal} ending @returns {Promise<any>}
 */
export async function get(path, ending) {
  const signal = AbortSignal.any([ending, AbortSignal.timeout(PATIENCE_MS)]);
  const token = sessionStorage.getItem(TOKEN);
  const headers = token === null ? undefined : { Authorization: `Bearer ${token}` };
  let answer, body;
  try {
    answer = await fetch(path, { headers, signal, cache: "no-store" });
    body = parse(await answer.text());
  } catch {
    const why = answer ? `unreadable answer (${answer.status})` : "this instance does not answer";
    throw new ApiError(answer?.status ?? 0, why);
  }
  // Being unready is an answer too, though its status is 503.
  if (answer.ok || "ready" in body) return body;
  throw new ApiError(answer.status, body.error);
}

/** Keeps offsets past 2^53 exact, where the browser shows a number's source. @param {string} text */
function parse(text) {
  // A reviver makes parsing several times slower.
  if (!/":-?\d{16}/.test(text)) return JSON.parse(text);
  /** @param {string} _ @param {unknown} value @param {{source?: string}} [context] */
  const exact = (_, value, { source = "" } = {}) =>
    !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value;
  return JSON.parse(text, exact);
}
