// Draws the flow from the source through the members to their readers and jobs.
// Each member has a band of rows, the leader's first, so no link crosses a box.
import { jobLag, jobTone, leaderOf, memberLag, readerLag, readerName, readersOf, sourceLag } from './cluster.js';
import { svg } from './dom.js';
import { bytes, clip, count } from './format.js';

const width = 1200;
const boxHeight = 50;
const rowHeight = 62;
const maxPerMember = 6;
const columns = {
  source: { x: 1, width: 230 },
  leader: { x: 345, width: 250 },
  follower: { x: 475, width: 250 },
  consumer: { x: 879, width: 320 },
};

const middle = (row) => row * rowHeight + boxHeight / 2 + 1;
const right = (column) => column.x + column.width;

function box(column, row, { tone, kind, name, detail }) {
  return svg('g', { class: `node ${tone} ${kind}`, transform: `translate(${column.x} ${row * rowHeight + 1})` },
    svg('title', {}, `${name}\n${detail}`),
    svg('rect', { width: column.width, height: boxHeight, rx: 8 }),
    svg('circle', { cx: 16, cy: 17, r: 4 }),
    svg('text', { class: 'name', x: 27, y: 21.5 }, clip(name, Math.floor((column.width - 92) / 7.6))),
    svg('text', { class: 'kind', x: column.width - 11, y: 20.5 }, kind),
    svg('text', { x: 27, y: 39 }, clip(detail, Math.floor((column.width - 36) / 6.1))));
}

// An arrow from a point to a box. It turns once if the box is in a lower row.
function link([x, y], column, row, { tone, text }) {
  const [endX, endY] = [column.x - 1, middle(row)];
  const turn = endY > y ? `V${endY - 10}q0 10 10 10` : '';
  return svg('g', { class: `link ${tone}` },
    svg('path', { d: `M${x} ${y}${turn}H${endX - 6}` }),
    svg('polygon', { points: `${endX},${endY} ${endX - 8},${endY - 4} ${endX - 8},${endY + 4}` }),
    svg('text', { x: endX - 14, y: endY - 7 }, text));
}

function sourceBox(state) {
  const { mysql_addr: addr, source_version: version, semi_sync: semiSync } = state.syncer;
  if (!addr) return { tone: 'idle', kind: 'source', name: 'None yet', detail: 'binraft source start' };
  return { tone: sourceLag(state).tone, kind: 'source', name: addr, detail: `MySQL ${version} · ${semiSync ? 'semi-sync' : 'asynchronous'}` };
}

function memberBox(member, leader) {
  const kind = member.isLeader && member !== leader ? 'member' : member.role;
  if (!member.reachable) return { tone: 'bad', kind, name: member.name, detail: 'unreachable' };
  const detail = member.problem || `${member.mysql_addr || 'port closed'} · ${bytes(member.disk_used_bytes)}`;
  return { tone: member.healthy ? 'ok' : 'warn', kind, name: member.name, detail };
}

const jobBox = (job) => ({ tone: jobTone(job), kind: 'job', name: job.name, detail: `to ${job.targets.join(', ')}`, lag: jobLag(job) });

function readerBox(reader) {
  const lag = readerLag(reader);
  const detail = `server id ${reader.server_id} · ${reader.binlog_file ? `${reader.binlog_file}:${reader.binlog_position}` : 'starting'}`;
  return { tone: lag.tone, kind: reader.host_name ? 'replica' : 'reader', name: readerName(reader), detail, lag };
}

// Those in trouble are the last to be left out.
function fitted(consumers) {
  if (consumers.length <= maxPerMember) return consumers;
  const shown = [...consumers.filter(({ tone }) => tone !== 'ok'), ...consumers.filter(({ tone }) => tone === 'ok')].slice(0, maxPerMember - 1);
  const name = `${count(consumers.length - shown.length)} more`;
  return [...shown, { tone: 'idle', kind: '', name, detail: 'in the tables below', lag: { tone: 'idle', text: '' } }];
}

export function topologyView(state) {
  const leader = leaderOf(state);
  const members = [...state.overview.members].sort((a, b) => (b === leader) - (a === leader) || a.name.localeCompare(b.name));
  const readers = readersOf(state);
  const links = [];
  const boxes = [box(columns.source, 0, sourceBox(state))];
  let row = 0;
  for (const member of members) {
    const column = member === leader ? columns.leader : columns.follower;
    boxes.push(box(column, row, memberBox(member, leader)));
    if (member === leader) links.push(link([right(columns.source), middle(0)], column, row, sourceLag(state)));
    else if (leader) links.push(link([columns.leader.x + 16, boxHeight + 1], column, row, memberLag(member)));

    const consumers = fitted([
      ...readers.filter((reader) => reader.member === member.name).map(readerBox),
      ...state.jobs.filter((job) => job.member === member.name).map(jobBox),
    ]);
    consumers.forEach((consumer, i) => {
      links.push(link([i === 0 ? right(column) : right(columns.follower) + 30, middle(row)], columns.consumer, row + i, consumer.lag));
      boxes.push(box(columns.consumer, row + i, consumer));
    });
    row += Math.max(consumers.length, 1);
  }
  for (const job of fitted(state.jobs.filter((each) => !members.some(({ name }) => name === each.member)).map(jobBox))) {
    boxes.push(box(columns.consumer, row++, job));
  }
  const height = (Math.max(row, 1) - 1) * rowHeight + boxHeight + 2;
  return svg('svg', { class: 'topology', viewBox: `0 0 ${width} ${height}`, role: 'img', 'aria-label': 'The tables below list the same members, readers and jobs.' },
    svg('g', {}, links), svg('g', {}, boxes));
}
