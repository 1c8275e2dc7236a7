// Draws the flow from the source through the members to their instances, readers and jobs.
import {
  instanceLag, instanceState, instanceTone, jobLag, jobTone, leaderOf, memberLag, readerLag, readerName, readersOf, replicaInstances, sourceInstance, sourceLag,
} from './cluster.js';
import { svg } from './dom.js';
import { bytes, clip, count } from './format.js';

const boxHeight = 50;
const maxPerMember = 6;
// Left to right: a member's first reader or job shares its row, and the leader shares the source's.
const wide = {
  name: 'wide', width: 1200, rowHeight: 62,
  source: { x: 1, width: 230 }, leader: { x: 345, width: 250 }, follower: { x: 475, width: 250 }, consumer: { x: 879, width: 320 },
};
// An indented tree, with a row for each box.
const stacked = {
  name: 'stacked', width: 360, rowHeight: 74,
  source: { x: 1, width: 358 }, leader: { x: 35, width: 324 }, follower: { x: 69, width: 290 }, consumer: { x: 103, width: 256 },
};
const narrowWindow = matchMedia('(max-width: 900px)');

// A place is a box's x, y and width.
function box(place, { tone, kind, name, detail }) {
  return svg('g', { class: `node ${tone} ${kind}`, transform: `translate(${place.x} ${place.y})` },
    svg('title', {}, `${name}\n${detail}`),
    svg('rect', { width: place.width, height: boxHeight, rx: 8 }),
    svg('circle', { cx: 16, cy: 17, r: 4 }),
    svg('text', { class: 'name', x: 27, y: 21.5 }, clip(name, Math.floor((place.width - 92) / 7.6))),
    svg('text', { class: 'kind', x: place.width - 11, y: 20.5 }, kind),
    svg('text', { x: 27, y: 39 }, clip(detail, Math.floor((place.width - 36) / 6.1))));
}

// An arrow between two places. To a lower row it forks off beside the boxes if there is room, and else from below.
function link(layout, from, to, { tone, text }) {
  const [endX, endY] = [to.x - 1, to.y + boxHeight / 2];
  const turn = `V${endY - 10}q0 10 10 10`;
  let route = `M${from.x + 14} ${from.y + boxHeight}${turn}`;
  if (to.y === from.y) route = `M${from.x + from.width} ${endY}`;
  else if (to.x > from.x + from.width) route = `M${to.x - 120} ${from.y + boxHeight / 2}${turn}`;
  return svg('g', { class: `link ${tone}` },
    svg('path', { d: `${route}H${endX - 6}` }),
    svg('polygon', { points: `${endX},${endY} ${endX - 8},${endY - 4} ${endX - 8},${endY + 4}` }),
    svg('text', layout === wide ? { x: endX - 14, y: endY - 7 } : { x: to.x + 8, y: to.y - 6 }, text));
}

function sourceBox(state) {
  const { mysql_addr: addr, source_version: version, semi_sync: semiSync, tls_in_use: tls } = state.syncer;
  if (!addr) return { tone: 'idle', kind: 'source', name: 'None yet', detail: 'binraft source start' };
  const plain = { tone: sourceLag(state).tone, kind: 'source', name: addr, detail: `MySQL ${version} · ${semiSync ? 'semi-sync' : 'asynchronous'}${tls === 'none' ? ' · no TLS' : ''}` };
  const instance = sourceInstance(state);
  return instance ? { ...instanceBox(instance), ...(instance.state === 'ok' && { tone: plain.tone }) } : plain;
}

const instanceBox = (instance) => ({
  tone: instanceTone(instance), kind: instance.role, name: instance.name, lag: instanceLag(instance),
  detail: [instanceState(instance), instance.maintenance && 'maintenance', instance.mysql_addr].filter(Boolean).join(' · '),
});

// The member that an instance reads from. One that it has left may not have noticed yet.
const memberOf = (instance, readers) =>
  readers.filter((reader) => reader.instance === instance).sort((a, b) => Date.parse(b.connect_time) - Date.parse(a.connect_time))[0]?.member;

function memberBox(member, leader) {
  const kind = member.isLeader && member !== leader ? 'member' : member.role;
  if (!member.reachable) return { tone: 'bad', kind, name: member.name, detail: 'unreachable' };
  const detail = member.problem || `${member.mysql_addr || 'port closed'} · ${bytes(member.disk_used_bytes)}`;
  return { tone: member.healthy && member.mysql_addr ? 'ok' : 'warn', kind, name: member.name, detail };
}

const jobBox = (job) => ({ tone: jobTone(job), kind: 'job', name: job.name, detail: `to ${job.targets.join(', ')}`, lag: jobLag(job) });

function readerBox(reader) {
  const lag = readerLag(reader);
  const detail = `server id ${reader.server_id} · ${reader.binlog_file ? `${reader.binlog_file}:${reader.binlog_position}` : 'starting'}`;
  return { tone: lag.tone, kind: (reader.job && 'job') || (reader.host_name ? 'replica' : 'reader'), name: readerName(reader), detail, lag };
}

// Those in trouble are the last to be left out.
function fitted(consumers) {
  if (consumers.length <= maxPerMember) return consumers;
  const shown = [...consumers.filter(({ tone }) => tone !== 'ok'), ...consumers.filter(({ tone }) => tone === 'ok')].slice(0, maxPerMember - 1);
  const name = `${count(consumers.length - shown.length)} more`;
  return [...shown, { tone: 'idle', kind: '', name, detail: 'in the tables below', lag: { tone: 'idle', text: '' } }];
}

export function topologyView(state) {
  const layout = narrowWindow.matches ? stacked : wide;
  const leader = leaderOf(state);
  const members = [...state.overview.members].sort((a, b) => (b === leader) - (a === leader) || a.name.localeCompare(b.name));
  const readers = readersOf(state);
  const instancesAt = (member) => replicaInstances(state).filter((instance) => memberOf(instance, readers) === member).map(instanceBox);
  const links = [];
  const boxes = [];
  let y = 1 - layout.rowHeight;
  const add = (column, content, besideTheLast) => {
    if (!besideTheLast || layout === stacked) y += layout.rowHeight;
    const place = { ...layout[column], y };
    boxes.push(box(place, content));
    return place;
  };

  const source = add('source', sourceBox(state));
  let leaderPlace;
  members.forEach((member, i) => {
    const place = add(member === leader ? 'leader' : 'follower', memberBox(member, leader), i === 0);
    if (member === leader) leaderPlace = place;
    if (leader) links.push(member === leader ? link(layout, source, place, sourceLag(state)) : link(layout, leaderPlace, place, memberLag(member)));
    fitted([
      ...instancesAt(member.name),
      ...readers.filter((reader) => reader.member === member.name && !reader.instance).map(readerBox),
      ...state.jobs.filter((job) => job.member === member.name).map(jobBox),
    ]).forEach((consumer, j) => links.push(link(layout, place, add('consumer', consumer, j === 0), consumer.lag)));
  });
  for (const job of fitted(state.jobs.filter((each) => !members.some(({ name }) => name === each.member)).map(jobBox))) add('consumer', job);
  // An instance that reads from no member stands apart, below the source if there is room.
  const lowest = y;
  if (layout === wide) y = source.y;
  for (const instance of fitted(instancesAt(undefined))) add('source', instance);
  const height = Math.max(y, lowest) + boxHeight + 1;

  return svg('svg', {
    class: `topology ${layout.name}`, viewBox: `0 0 ${layout.width} ${height}`,
    role: 'img', 'aria-label': 'The tables below list the same instances, members, readers and jobs.',
  }, svg('g', {}, links), svg('g', {}, boxes));
}
