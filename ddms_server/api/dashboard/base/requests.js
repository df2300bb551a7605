// The answers that views draw. A view asks for what it needs each time that it is drawn, and gets
// what is there so far; it is drawn again when more has come.

const MOST_KEPT = 200;

const kept = new Map(); // those used longest ago come first
let inUse = new Set();
let announce = () => {};

export function onAnswer(listener) {
  announce = listener;
}

/** The request of this `key`. If it is new, `load(signal)` is called for its value.
 *
 * With `lasts`, the value is loaded again after that many milliseconds for as long as it is shown.
 * `signal` is aborted when no view waits for it any more.
 */
export function request(key, load, lasts = Infinity) {
  const found = kept.get(key) ?? new Request();
  kept.delete(key);
  kept.set(key, Object.assign(found, { load, lasts }));
  if (!inUse.has(found) && (found.isNew || (!found.wasInUse && found.isOutOfDate))) found.start();
  inUse.add(found);
  return found;
}

/** Calls `view`. Returns what it gives, and since when the newest unanswered request has waited. */
export function drawWithRequests(view) {
  inUse = new Set();
  const content = view();
  for (const [key, each] of kept) {
    each.wasInUse = inUse.has(each);
    if (!each.wasInUse && (!each.hasValue || kept.size > MOST_KEPT)) {
      each.abandon();
      kept.delete(key);
    }
  }
  const waiting = [...inUse].filter((each) => each.isWaiting).map((each) => each.askedAt);
  return { content, waitingSince: waiting.length ? Math.max(...waiting) : null };
}

/** Load again what is shown and out of date. With `allLive`, all that can change is so now. */
export function refresh({ allLive = false } = {}) {
  for (const each of kept.values()) {
    each.isOvertaken ||= allLive && each.lasts < Infinity;
    if (inUse.has(each) && each.isOutOfDate) each.start();
  }
}

/** Make again the requests that are shown as having failed. */
export function retry() {
  for (const each of inUse) if (each.error) each.start();
  announce();
}

class Request {
  value = undefined;
  error = null;
  hasValue = false;
  wasInUse = false;
  isOvertaken = false; // by a change since it was asked for
  askedAt = null;
  #isLoading = false;
  #controller = new AbortController();

  get isNew() {
    return this.askedAt === null;
  }

  get isWaiting() {
    return !this.hasValue && !this.error;
  }

  get isOutOfDate() {
    const hasExpired = performance.now() - this.askedAt >= this.lasts;
    return !this.#isLoading && (hasExpired || this.isOvertaken || Boolean(this.error?.isOfTheLink));
  }

  /** While the daemon is away, the last value stays. */
  async start() {
    if (this.#isLoading) return;
    [this.#isLoading, this.isOvertaken, this.askedAt] = [true, false, performance.now()];
    if (this.lasts === Infinity) this.error = null; // a live one keeps it, or the page would flash
    try {
      this.value = await this.load(this.#controller.signal);
      [this.hasValue, this.error] = [true, null];
    } catch (error) {
      this.error = error;
      this.hasValue &&= Boolean(error.isOfTheLink);
    }
    this.#isLoading = false;
    if (this.#controller.signal.aborted) return;
    if (this.isOvertaken && inUse.has(this)) this.start();
    announce();
  }

  abandon() {
    this.#controller.abort();
  }
}
