// The answer to "is my data safe?".
import { isDiskLow, isFailingOver, leaderOf, quorumOf } from './cluster.js';
import { html, svg } from './dom.js';
import { moment, sentence } from './format.js';

const marks = { ok: 'M7 12.5l3.4 3.4L17 9', warn: 'M12 6.5v7M12 17.4v.1', bad: 'M8 8l8 8M16 8l-8 8', idle: 'M7.5 12h9' };

// Returns a tone, a headline and its reasons. The worst case comes first.
export function judge({ state, stale, error, updatedAt }) {
  if (stale) {
    return ['bad', error?.status ? 'This member cannot report' : 'This member is unreachable', error?.status && error.message,
      state && `What is shown is stale: it is from ${moment(updatedAt)}`, 'The cluster may be well: open the console of another member'];
  }
  const { syncer, overview, failover, holds = [], retention } = state;
  const { up, voters, needed } = quorumOf(state);
  const halted = syncer.semi_sync ? 'Nothing new is stored, and a source that waits for the cluster cannot commit' : 'Nothing new is stored';
  if (up < needed) return ['bad', 'No leader: the quorum is lost', `This member reaches ${up} of ${voters} voters, and ${needed} are needed`, halted];
  if (!leaderOf(state)) return ['bad', 'No leader', 'The members are electing one', halted];
  if (!syncer.mysql_addr) return ['idle', 'No source yet', 'The cluster is ready. Point it at MySQL with “binraft source start”'];
  if (isFailingOver(state)) return ['warn', 'A failover is under way', `The source is moving from ${failover.old_source} to ${failover.candidate}`];
  if (syncer.status !== 'running') return ['bad', 'The source is not being read', syncer.last_error || 'The syncer is stopped', halted];
  if (!syncer.connected) return ['bad', 'Not connected to the source', syncer.last_error, halted];

  const troubles = [
    ...overview.members.filter((member) => !member.healthy).map(({ name, reachable }) => `Member ${name} is ${reachable ? 'unhealthy' : 'unreachable'}`),
    ...overview.members.filter(isDiskLow).map(({ name }) => `Member ${name} is short of disk`),
    ...holds.filter((hold) => hold.missing_gtid_set).map(({ name }) => `The hold ${name} needs history that is gone`),
    ...new Set([...syncer.warnings, ...retention?.warnings ?? []]),
  ];
  if (!syncer.lossless) return ['warn', 'The newest commits could be lost with the source', syncer.lossless_reason, ...troubles];
  const promise = `Every commit that returns is on the disks of at least ${needed} of ${voters} voters`;
  return troubles.length > 0 ? ['warn', 'Your data is safe, but the cluster needs attention', promise, ...troubles] : ['ok', 'Your data is safe', promise];
}

export const verdictView = ([tone, headline, ...reasons]) =>
  html('div', { class: `verdict ${tone}` },
    svg('svg', { viewBox: '0 0 24 24', 'aria-hidden': true }, svg('circle', { cx: 12, cy: 12, r: 12 }), svg('path', { d: marks[tone] })),
    html('div', {}, html('h2', {}, headline), html('p', {}, reasons.filter(Boolean).map(sentence).join(' '))));
