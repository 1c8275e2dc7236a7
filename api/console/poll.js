// Keeps a copy of the cluster's state fresh.
import { read, removedStatus } from './api.js';
import { Samples } from './samples.js';

const pauseMillis = 1000;
const slowPauseMillis = 10_000;
const staleAfterMillis = 8000;
const maxEvents = 100;

const quickRoutes = { overview: 'overview', syncer: 'binlog/syncer/status', failover: 'failover' };
// A verdict can be given without these routes, so the failure of one marks only its own panel.
const panelRoutes = { jobs: 'jobs', instances: 'instances', policy: 'failover/policy', router: 'router' };
const slowPanelRoutes = { retention: 'binlog/retention', holds: 'binlog/holds', files: 'binlog/files?last=50' };

export class Poller {
  // The latest reply of each route, and in `errors` why a panel's is old. It is null before the first.
  state = null;
  samples = new Samples();
  // Why the latest round failed, if it did.
  error = null;
  updatedAt = 0;
  #slowAt = 0;
  #wake = () => {};
  #hurried = false;

  get stale() {
    return this.error !== null || Date.now() - this.updatedAt > staleAfterMillis;
  }

  // Reads everything again at once, as after a change.
  refresh() {
    this.#hurried = true;
    this.#wake();
  }

  // Calls onRound after each round. Once the token is refused, it waits for a refresh, and once the member is removed, it ends.
  async run(onRound) {
    for (;;) {
      const everything = this.#hurried || Date.now() - this.#slowAt > slowPauseMillis;
      this.#hurried = false;
      try {
        await this.#round(everything);
        this.error = null;
      } catch (error) {
        this.error = error;
      }
      if (this.error?.status === removedStatus) return onRound();
      if (this.#hurried && this.error) continue;
      onRound();
      if (this.#hurried) continue;
      await new Promise((resolve) => {
        this.#wake = resolve;
        if (this.error?.status !== 401) setTimeout(resolve, pauseMillis);
      });
    }
  }

  async #round(everything) {
    const next = { jobs: [], instances: [], events: [], ...this.state, errors: { ...this.state?.errors } };
    const knownEvents = everything ? [] : next.events;
    const events = `events?limit=${maxEvents}${knownEvents.length > 0 ? `&after=${knownEvents[0].id}` : ''}`;
    const load = async ([name, path]) => {
      next[name] = await read(path);
      delete next.errors[name];
    };
    const loadPanel = (route) => load(route).catch((error) => { next.errors[route[0]] = error.message; });
    // One call goes first, so that a wrong token or a dead member costs only one.
    const [first, ...rest] = Object.entries(quickRoutes);
    await load(first);
    // A slow panel must not make the verdict look fresher than it is.
    const [readAt] = await Promise.all([
      Promise.all(rest.map(load)).then(() => Date.now()),
      ...Object.entries({ ...panelRoutes, events, ...(everything && slowPanelRoutes) }).map(loadPanel),
    ]);
    if (!next.errors.events) next.events = [...next.events, ...knownEvents].slice(0, maxEvents);
    this.state = next;
    this.updatedAt = readAt;
    if (everything) this.#slowAt = Date.now();
    else if (next.files?.length === 0 && next.syncer.last_binlog_file) this.#slowAt = 0;
    this.samples.add(next);
  }
}
