// Keeps a copy of the cluster's state fresh.
import { absentStatus, read, removedStatus } from './api.js';
import { findScope } from './channels.js';
import { Samples } from './samples.js';
import { scope } from './scope.js';

const pauseMillis = 1000;
const fleetPauseMillis = 3000;
const slowPauseMillis = 10_000;
const staleAfterMillis = 8000;
const maxEvents = 100;
// What a member says of its application ports for a channel that it does not have.
const elsewhereStatus = 409;

const quickRoutes = { overview: 'overview', syncer: 'binlog/syncer/status', failover: 'failover' };
// A verdict can be given without these routes, so the failure of one marks only its own panel.
const panelRoutes = { jobs: 'jobs', instances: 'instances', policy: 'failover/policy', router: 'router' };
const slowPanelRoutes = { retention: 'binlog/retention', holds: 'binlog/holds', files: 'binlog/files?last=50' };

export class Poller {
  // The latest reply of each route, and in `errors` why a panel's is old. It is null before the first.
  state = null;
  // The list of all channels has this instead.
  channels = null;
  samples = new Samples();
  // Why the latest round failed, if it did.
  error = null;
  updatedAt = 0;
  #slowAt = 0;
  #wake = () => {};
  #hurried = false;

  get stale() {
    return this.error !== null || Date.now() - this.updatedAt > staleAfterMillis + (scope.fleet ? fleetPauseMillis : 0);
  }

  get absent() {
    return scope.channel !== '' && this.error?.status === absentStatus;
  }

  // The member or the channel is gone, so there is nothing more to read.
  get ended() {
    return this.absent || this.error?.status === removedStatus;
  }

  // Reads everything again at once, as after a change.
  refresh() {
    this.#hurried = true;
    this.#wake();
  }

  // Calls onRound after each round. Once the token is refused, it waits for a refresh, and once the member or the channel is gone, it ends.
  async run(onRound) {
    for (;;) {
      const everything = this.#hurried || Date.now() - this.#slowAt > slowPauseMillis;
      this.#hurried = false;
      try {
        const channels = scope.known ? null : await findScope();
        await (scope.fleet ? this.#fleetRound(channels) : this.#round(everything));
        this.error = null;
      } catch (error) {
        this.error = error;
      }
      if (this.ended) return onRound();
      if (this.#hurried && this.error) continue;
      onRound();
      if (this.#hurried) continue;
      await new Promise((resolve) => {
        this.#wake = resolve;
        if (this.error?.status !== 401) setTimeout(resolve, scope.fleet ? fleetPauseMillis : pauseMillis);
      });
    }
  }

  async #fleetRound(justRead) {
    this.channels = justRead ?? await read('/channels');
    this.updatedAt = Date.now();
  }

  async #round(everything) {
    const next = { jobs: [], instances: [], events: [], ...this.state, errors: { ...this.state?.errors } };
    const knownEvents = everything ? [] : next.events;
    const events = `events?limit=${maxEvents}${knownEvents.length > 0 ? `&after=${knownEvents[0].id}` : ''}`;
    const load = async ([name, path]) => {
      next[name] = await read(path);
      delete next.errors[name];
    };
    const loadPanel = (route) => load(route).catch((error) => {
      if (route[0] === 'router' && error.status === elsewhereStatus) next.router = null;
      else next.errors[route[0]] = error.message;
    });
    const panels = Object.entries({ ...panelRoutes, events, ...(everything && slowPanelRoutes) })
      .filter(([name]) => everything || name !== 'router' || next.router !== null);
    // One call goes first, so that a wrong token or a dead member costs only one.
    const [first, ...rest] = Object.entries(quickRoutes);
    await load(first);
    // A slow panel must not make the verdict look fresher than it is.
    const [readAt] = await Promise.all([
      Promise.all(rest.map(load)).then(() => Date.now()),
      ...panels.map(loadPanel),
    ]);
    if (!next.errors.events) next.events = [...next.events, ...knownEvents].slice(0, maxEvents);
    this.state = next;
    this.updatedAt = readAt;
    if (everything) this.#slowAt = Date.now();
    else if (next.files?.length === 0 && next.syncer.last_binlog_file) this.#slowAt = 0;
    this.samples.add(next);
  }
}
