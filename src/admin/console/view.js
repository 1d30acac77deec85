// One visit to a page. Whatever the page asks for, once or again and again, ends with the visit.

import { ApiError, get, withQuery } from "./api.js";
import { find, patch } from "./dom.js";

/** @import { Query } from "./api.js" */

const PERIOD_MS = 2000;

/** It goes on from one visit to the next. */
export const updates = { paused: false };

export class View {
  #ending = new AbortController();
  /** @type {Map<unknown, string>} */
  #failures = new Map();
  #onRefusal;

  /** @param {string} address What follows the `#`. @param {() => void} onRefusal */
  constructor(address, onRefusal) {
    const [path, ...query] = address.split("?");
    this.path = path || "/";
    this.query = new URLSearchParams(query.join("?"));
    this.#onRefusal = onRefusal;
    this.#showFailures();
  }

  end() {
    this.#ending.abort();
  }

  /** Whether something that the page shows could not be brought up to date. */
  get isStale() {
    return this.#failures.size > 0;
  }

  /** @param {string} path @param {Query} [query] */
  async get(path, query = {}) {
    try {
      return await get(withQuery(path, query), this.#ending.signal);
    } catch (error) {
      const isRefused = error instanceof ApiError && error.status === 401;
      if (isRefused && !this.#ending.signal.aborted) this.#onRefusal();
      throw error;
    }
  }

  /** Keeps the page's choices in its address, to be shared or reloaded. @param {Query} query */
  remember(query) {
    history.replaceState(null, "", withQuery(`#${this.path}`, query));
  }

  /**
   * Runs `step` now and for the rest of the visit, and says so above the page when it fails. A slow
   * step runs less often, so that a console adds little to a site's troubles.
   * @param {() => Promise<void>} step
   * @param {() => void} [draw] Called after each, failed or not.
   * @returns {() => void} Has it run again at once.
   */
  poll(step, draw) {
    let isWanted = true;
    let wake = () => {};
    const loop = async () => {
      while (!this.#ending.signal.aborted) {
        const began = performance.now();
        if (isWanted || !(updates.paused || document.hidden)) {
          isWanted = false;
          await this.#attempt(step, draw);
        }
        if (isWanted) continue;
        const rest = Math.min(Math.max(PERIOD_MS, 4 * (performance.now() - began)), 5 * PERIOD_MS);
        await new Promise((done) => {
          wake = () => done(null);
          setTimeout(wake, rest);
        });
      }
    };
    loop();
    return () => {
      isWanted = true;
      wake();
    };
  }

  /** @param {() => Promise<void>} step @param {() => void} [draw] */
  async #attempt(step, draw) {
    try {
      await step();
      this.#failures.delete(step);
    } catch (error) {
      if (!(error instanceof ApiError)) reportError(error);
      this.#failures.set(step, error instanceof Error ? error.message : String(error));
    }
    if (this.#ending.signal.aborted) return;
    this.#showFailures();
    draw?.();
  }

  #showFailures() {
    const all = [...new Set(this.#failures.values())];
    patch(find("#trouble"), all.length > 0 && `Not up to date: ${all.join("; ")}. Trying again.`);
  }
}
