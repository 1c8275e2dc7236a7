// The figures under the verdict.
import { instanceLag, isDiskLow, jobLag, leaderOf, memberLag, quorumOf, readerLag, readerName, readersOf, replicaInstances, sourceLag } from './cluster.js';
import { html } from './dom.js';
import { bytes, clip, plural, sentence } from './format.js';
import { readiness } from './policy.js';

function lossless(state) {
  const { syncer } = state;
  if (!syncer.mysql_addr) return ['idle', 'No source', 'Nothing is being read.'];
  if (!leaderOf(state)) return ['idle', 'Unknown', 'No leader watches the source.'];
  return syncer.lossless ? ['ok', 'Yes', 'The source waits for the quorum.'] : ['warn', 'No', sentence(syncer.lossless_reason)];
}

function quorum(state) {
  const { up, healthy, voters, needed } = quorumOf(state);
  const leader = leaderOf(state);
  const figure = `${up} of ${voters} up`;
  if (!leader) return ['bad', figure, `No leader. A quorum is ${needed}.`];
  const spare = healthy > needed ? `${plural(healthy - needed, 'voter')} may fail` : 'No voter may fail';
  return [healthy < voters ? 'warn' : 'ok', figure, `${leader.name} leads. ${spare}.`];
}

function disk({ overview }) {
  const [fullest] = overview.members.filter((member) => member.reachable).sort((a, b) => a.disk_free_bytes - b.disk_free_bytes);
  if (!fullest) return ['idle', 'Unknown', 'No member answers.'];
  const low = overview.members.find(isDiskLow);
  const shown = low ?? fullest;
  return [low ? 'warn' : 'ok', `${bytes(shown.disk_free_bytes)} free`, `${low ? `On ${low.name}` : 'The least of any member'}. Log: ${bytes(shown.disk_used_bytes)}.`];
}

function behind(state) {
  const readers = readersOf(state).filter((reader) => !reader.instance);
  const links = [
    ...(state.syncer.mysql_addr ? [{ who: 'The cluster', ...sourceLag(state) }] : []),
    ...state.overview.members.map((member) => ({ who: `Member ${member.name}`, ...memberLag(member) })),
    ...replicaInstances(state).map((instance) => ({ who: instance.name, ...instanceLag(instance) })),
    ...readers.map((reader) => ({ who: clip(readerName(reader), 40), ...readerLag(reader) })),
    ...state.jobs.map((job) => ({ who: `Job ${job.name}`, ...jobLag(job) })),
  ];
  const rank = (link) => (link.tone === 'bad' ? Number.MAX_VALUE : link.weight ?? 1);
  const [worst, ...others] = links.filter((link) => link.tone === 'bad' || link.tone === 'warn').sort((a, b) => rank(b) - rank(a));
  if (worst) return [worst.tone, worst.who, `${sentence(worst.text)}${others.length > 0 ? ` ${others.length} more behind.` : ''}`];
  const unknown = links.find((link) => link.unknown);
  if (unknown) return ['idle', 'Unknown', `${unknown.who}: ${unknown.text}.`];
  const paused = state.jobs.filter((job) => job.state === 'paused').length;
  return ['ok', 'Nobody', [
    paused > 0 && `Apart from ${plural(paused, 'paused job')}.`,
    readers.length > 0 ? 'Readers are sent everything; what they have applied is not known.' : paused === 0 && 'All that are connected keep up.',
  ].filter(Boolean).join(' ')];
}

export function tilesView(state) {
  const managed = state.policy && (state.policy.auto || state.instances.length > 0);
  const tiles = { Lossless: lossless, ...(managed && { 'Automatic failover': readiness }), Quorum: quorum, Disk: disk, Behind: behind };
  return Object.entries(tiles).map(([title, describe]) => {
    const [tone, figure, detail] = describe(state);
    return html('div', { class: `card tile ${tone}` }, html('h2', {}, title), html('strong', { class: 'dot' }, figure), html('p', {}, detail));
  });
}
