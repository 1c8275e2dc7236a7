// What the replies say of the cluster, for the views to share.
import { bytes, plural, seconds } from './format.js';

// A lag above these limits is marked. Below them it is normal for a busy cluster.
const lateSeconds = 10;
const lateBytes = 16 * 2 ** 20;
const lateEntries = 1000;
const lowDiskBytes = 2 ** 30;

// A leader that has lost its quorum goes on saying that it leads for a moment.
export function leaderOf(state) {
  const { up, needed } = quorumOf(state);
  return up >= needed ? state.overview.members.find((member) => member.isLeader && member.reachable) : undefined;
}

export function quorumOf({ overview }) {
  const voters = overview.members.filter((member) => member.role !== 'learner');
  return {
    voters: voters.length,
    needed: Math.floor(voters.length / 2) + 1,
    up: voters.filter((member) => member.reachable).length,
    healthy: voters.filter((member) => member.healthy).length,
  };
}

export const isDiskLow = (member) =>
  member.reachable && member.disk_free_bytes < Math.max(lowDiskBytes, (member.disk_used_bytes + member.disk_free_bytes) / 10);

export const isFailingOver = ({ failover }) => failover.state === 'running' || failover.state === 'aborting';

export const openPorts = ({ overview }) => overview.members.filter((member) => member.reachable && member.mysql_addr).map((member) => member.mysql_addr);

// Every member's readers, the furthest behind first. A job that the cluster runs is shown as a job alone.
export const readersOf = ({ overview, jobs, instances }) => overview.members
  .flatMap((member) => member.readers.map((reader) =>
    ({ ...reader, member: member.name, instance: instances.find(({ server_uuid: id }) => id && id === reader.server_uuid) })))
  .filter((reader) => !jobs.some((job) => job.name === reader.job))
  .sort((a, b) => lateness(b) - lateness(a));

// Readers that keep up count as level, so that their rows do not swap at each refresh.
const lateness = (reader) => (reader.lag_bytes > lateBytes ? reader.lag_bytes : 0);

export const readerName = (reader) => reader.instance?.name || reader.job || reader.host_name || `${reader.user}@${reader.remote_addr}`;

// A lag is shown as a tone and a text. `weight` is the lag divided by its limit.
const lag = (amount, late, text, none = 'in sync') => ({ tone: amount > late ? 'warn' : 'ok', text: amount > 0 ? text : none, weight: amount / late });

const unknownLag = { tone: 'idle', text: 'lag unknown', unknown: true };

export function sourceLag({ syncer }) {
  if (!syncer.mysql_addr) return { tone: 'idle', text: '' };
  if (syncer.status !== 'running') return { tone: 'bad', text: 'stopped' };
  if (!syncer.connected) return { tone: 'bad', text: 'disconnected' };
  if (syncer.lag_seconds === null) return unknownLag;
  return lag(syncer.lag_seconds, lateSeconds, seconds(syncer.lag_seconds));
}

export const memberLag = (member) =>
  (member.reachable ? lag(member.lag_entries, lateEntries, plural(member.lag_entries, 'entry', 'entries')) : { tone: 'bad', text: 'unreachable' });

export const sourceInstance = ({ instances }) => instances.find((instance) => instance.role === 'source');

export const replicaInstances = ({ instances }) => instances.filter((instance) => instance.role !== 'source');

// The instances that a failover could promote, the best first.
export const candidatesOf = ({ instances }) => instances.filter((each) => each.candidate_rank > 0).sort((a, b) => a.candidate_rank - b.candidate_rank);

// What to call the MySQL server at an address.
export const nameAt = ({ instances }, addr) => instances.find((instance) => instance.mysql_addr === addr)?.name ?? addr;

export const stateTone = (state) => ({ ok: 'ok', lagging: 'warn', fenced: 'warn' })[state] ?? 'bad';

export const instanceTone = (instance) => stateTone(instance.state);

export const instanceState = ({ state, cloning }) => (cloning && state === 'fenced' ? 'cloning' : state);

// The lag of what a replica has applied. `figure` is the time alone.
export function instanceLag(instance) {
  const { state, lag_seconds: behind } = instance;
  const known = behind !== null;
  const figure = known ? seconds(behind) : 'unknown';
  if (state !== 'ok' && state !== 'lagging') return { tone: instanceTone(instance), text: instanceState(instance) + (behind > 0 ? `, ${figure}` : ''), figure };
  if (!known) return { ...unknownLag, figure };
  return { tone: instanceTone(instance), text: behind > 0 ? `${figure} behind` : 'all applied', weight: behind / lateSeconds, figure };
}

// Of a reader that is no instance, a member knows what it has sent, and not what was applied.
export const readerLag = (reader) =>
  (reader.instance ? instanceLag(reader.instance) : lag(reader.lag_bytes, lateBytes, `${bytes(reader.lag_bytes)} unsent`, 'all sent'));

export const jobTone = (job) => ({ running: job.last_error ? 'warn' : 'ok', pending: 'warn', failed: 'bad' })[job.state] ?? 'idle';

export const isCopying = (job) => job.phase === 'copying' || job.tables.some((table) => !table.done);

export function jobLag(job) {
  const { state, lag_seconds: behind, last_error: error } = job;
  const figure = behind > 0 ? `, ${seconds(behind)}` : '';
  if (state !== 'running') return { tone: jobTone(job), text: state + figure };
  if (error) return { tone: 'warn', text: `retrying${figure}`, weight: Math.max(1, behind / lateSeconds) };
  if (isCopying(job)) return { ...unknownLag, text: 'copying' };
  if (job.resyncing_tables > 0) return { ...unknownLag, text: `resyncing${figure}` };
  return behind === null ? unknownLag : lag(behind, lateSeconds, seconds(behind));
}
