// Turns successive replies into the points of the charts.
import { readersOf, replicaInstances } from './cluster.js';

export const windowMillis = 5 * 60_000;

const greatest = (values) => (values.length > 0 ? values.reduce((a, b) => Math.max(a, b)) : null);

export class Samples {
  // Oldest first. A value is null where it is not known.
  points = [];
  #last = null;

  add(state) {
    const { overview, syncer, jobs } = state;
    const readers = readersOf(state);
    const now = {
      time: Date.parse(overview.time),
      member: overview.member,
      applied: overview.members.find((member) => member.name === overview.member)?.applied_bytes ?? 0,
      sent: new Map(readers.map((reader) => [`${reader.member} ${reader.connection_id} ${reader.connect_time}`, reader.sent_bytes])),
    };
    const last = this.#last;
    this.#last = now;
    if (!last || now.time <= last.time) return;

    const elapsed = (now.time - last.time) / 1000;
    // A reader counts from its second sample: its member may only have been out of reach.
    const sent = [...now.sent].reduce((sum, [key, total]) => sum + total - (last.sent.get(key) ?? total), 0);
    this.points = this.points.filter((point) => point.time >= now.time - windowMillis && point.time < now.time);
    this.points.push({
      time: now.time,
      // The count falls when the member restarts. Another member may answer for a channel that this one does not have.
      stored: now.member === last.member && now.applied >= last.applied ? (now.applied - last.applied) / elapsed : null,
      served: sent / elapsed,
      sourceLag: syncer.connected ? syncer.lag_seconds : null,
      jobLag: greatest(jobs.filter((job) => job.state !== 'paused' && job.lag_seconds !== null).map((job) => job.lag_seconds)),
      instanceLag: greatest(replicaInstances(state).map((instance) => instance.lag_seconds).filter((behind) => behind !== null)),
      readerLag: greatest(readers.map((reader) => reader.lag_bytes)),
    });
  }
}
