// The answer to "is my data safe?".
import { removedStatus } from './api.js';
import { absentVerdict, fleetVerdict } from './channels.js';
import { isDiskLow, isFailingOver, jobTone, leaderOf, nameAt, openPorts, quorumOf, sourceInstance, sourceLag, stateTone } from './cluster.js';
import { html, svg } from './dom.js';
import { moment, sentence } from './format.js';
import { startSource } from './hints.js';
import { code, prose } from './parts.js';

const marks = { ok: 'M7 12.5l3.4 3.4L17 9', warn: 'M12 6.5v7M12 17.4v.1', bad: 'M8 8l8 8M16 8l-8 8', idle: 'M7.5 12h9' };

const consoleLink = (url, i) => [i > 0 && ' or ', html('a', { href: /^https?:/.test(url) && url.replace(/^http:/, location.protocol) }, url)];

function instanceTroubles({ instances, policy, router, errors }) {
  return [
    ...instances.filter(({ state }) => stateTone(state) === 'bad')
      .map(({ name, state, maintenance }) => `Instance ${name} ${state === 'diverged' ? 'has' : 'is'} ${state}${maintenance ? ', in maintenance' : ''}`),
    ...instances.filter(({ cloning, state }) => cloning && state === 'fenced').map(({ name }) => `Instance ${name} is being cloned`),
    policy?.auto && !policy.ready && `Automatic failover is not ready: ${policy.ready_reason}`,
    (errors.instances || errors.policy) && (instances.length > 0 || policy?.auto) && 'The state of the instances or of the policy cannot be read',
    router?.last_error && 'An application port of this member cannot be opened',
  ].filter(Boolean);
}

function failoverReason(state) {
  const { old_source: from, candidate: to, automatic } = state.failover;
  if (!automatic) return `The source is moving from ${nameAt(state, from)} to ${nameAt(state, to)}`;
  return `The source ${nameAt(state, from)} is dead, and ${to ? `${nameAt(state, to)} is taking over` : 'the cluster is looking for another candidate'}`;
}

// Returns a tone, a headline and its reasons. The worst case comes first.
export function judge({ state, channels, stale, absent, error, updatedAt }) {
  if (absent) return absentVerdict();
  if (error?.status === removedStatus) {
    const others = state?.overview.members.filter(({ name }) => name !== state.overview.member).flatMap((member) => member.adminURLs) ?? [];
    return ['idle', 'This member was removed', 'It has left the cluster, and stops', others.length > 0 && ['Go on at ', others.map(consoleLink)]];
  }
  if (stale) {
    return ['bad', error?.status ? 'This member cannot report' : 'This member is unreachable', error?.status && error.message,
      (state || channels) && `What is shown is stale: it is from ${moment(updatedAt)}`, 'The cluster may be well: open the console of another member'];
  }
  if (channels) return fleetVerdict(channels);
  const { syncer, overview, policy, holds = [], retention } = state;
  const { up, voters, needed } = quorumOf(state);
  const halted = syncer.semi_sync ? 'Nothing new is stored, and a source that waits for the cluster cannot commit' : 'Nothing new is stored';
  if (up < needed) return ['bad', 'No leader: the quorum is lost', `This member reaches ${up} of ${voters} voters, and ${needed} are needed`, halted];
  if (!leaderOf(state)) return ['bad', 'No leader', 'The members are electing one', halted];
  if (!syncer.mysql_addr) return ['idle', 'No source yet', ['The cluster is ready. Point it at MySQL with ', code(startSource())]];
  if (isFailingOver(state)) return ['warn', 'A failover is under way', failoverReason(state)];
  if (syncer.status !== 'running') return ['bad', 'The source is not being read', syncer.last_error || 'The syncer is stopped', halted];
  if (!syncer.connected) {
    return ['bad', 'Not connected to the source', syncer.last_error, halted, policy?.auto && !policy.ready && `It will not be replaced: ${policy.ready_reason}`];
  }
  const writer = sourceInstance(state);
  if (writer?.state === 'fenced' || writer?.last_error.includes('cannot commit')) return ['bad', 'The source takes no writes', `${writer.name}: ${writer.last_error}`];

  const source = sourceLag(state);
  const troubles = [
    ...(source.tone === 'warn' ? [`The cluster is ${source.text} behind the source${syncer.lossless ? ', whose commits wait for it' : ''}`] : []),
    ...instanceTroubles(state),
    ...(openPorts(state).length === 0 ? ['Every MySQL port is closed, so no replica is served'] : []),
    ...state.jobs.filter((job) => job.state === 'failed' || (job.last_error && jobTone(job) === 'warn')).map(({ name }) => `The job ${name} is stuck`),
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
    html('div', {}, html('h2', {}, headline), html('p', {}, reasons.filter(Boolean).map((reason) => [typeof reason === 'string' ? prose(sentence(reason)) : reason, ' ']))));
