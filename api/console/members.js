// Lists, adds and removes members.
import { change } from './api.js';
import { isDiskLow, memberLag, quorumOf } from './cluster.js';
import { find, html, onAction } from './dom.js';
import { bytes, plural } from './format.js';
import { fieldsOf, openDialog, openDialogFor, submitChange } from './forms.js';
import { joinCommand } from './hints.js';
import { badge, code, note, table } from './parts.js';
import { mayChangeMembers } from './scope.js';

function health(member) {
  if (member.healthy) return [badge('ok', 'healthy'), member.mended > 0 && note('warn', `It has mended its log, so check its disk: ${member.last_mend}`)];
  const tone = member.reachable ? 'warn' : 'bad';
  return [badge(tone, member.reachable ? 'unhealthy' : 'unreachable'), note(tone, member.problem)];
}

const disk = (member) => [
  html('progress', { max: member.disk_used_bytes + member.disk_free_bytes, value: member.disk_used_bytes, 'aria-label': 'Share of its room that the log takes' }),
  `${bytes(member.disk_used_bytes)} log, ${bytes(member.disk_free_bytes)} free `, isDiskLow(member) && badge('warn', 'low'),
];

export const membersView = ({ overview }) =>
  table(['Name', 'Role', 'Health', 'Lag', 'MySQL port', 'Admin URL', 'Disk', ''], overview.members, (member) => [
    html('b', {}, member.name), member.role, health(member),
    member.reachable ? memberLag(member).text : '–',
    member.reachable ? code(member.mysql_addr || 'closed') : '–',
    code(member.adminURLs[0] ?? '–'),
    member.reachable ? disk(member) : '–',
    mayChangeMembers() && html('button', { 'data-action': 'open-remove-member', 'data-name': member.name, 'aria-label': `Remove ${member.name}` }, 'Remove…'),
  ]);

function consequence(state, name) {
  const left = quorumOf({ overview: { members: state.overview.members.filter((member) => member.name !== name) } });
  return `${name} leaves the cluster for good, and its readers must move to another member. ` +
    `That leaves ${plural(left.voters, 'voter')}, with ${left.up} up and a quorum of ${left.needed}.` +
    `${name === state.overview.member ? ' It serves this page, so you will go on at another member.' : ''}`;
}

export function setUpMembers(poller) {
  submitChange(poller, '#add-member', 'Asking the leader…', (fields) => change('POST', '/members', fields));
  submitChange(poller, '#remove-member', 'Asking the leader…', (_, { dataset: { name } }) => change('DELETE', '/members', { name }));

  const showJoinCommand = () => {
    find('#add-member code').textContent = joinCommand(fieldsOf(find('#add-member form')));
  };
  find('#add-member form').addEventListener('input', showJoinCommand);
  onAction('open-add-member', () => {
    showJoinCommand();
    openDialog('#add-member');
  });
  onAction('open-remove-member', ({ dataset: { name } }) =>
    openDialogFor('#remove-member', { title: `Remove ${name}?`, consequence: consequence(poller.state, name), subject: { name } }));
}
