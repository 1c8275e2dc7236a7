// Lists, adds, changes, rejoins and removes the MySQL servers that the cluster looks after.
import { change, put } from './api.js';
import { instanceLag, instanceState, instanceTone, isFailingOver, sourceInstance } from './cluster.js';
import { find, html, onAction, render } from './dom.js';
import { plural, sentence } from './format.js';
import { attempt, changedFields, openDialogFor, submitChange } from './forms.js';
import { command } from './hints.js';
import { badge, code, empty, note, small, table, wrap } from './parts.js';

export const instancePath = (name) => `instances/${encodeURIComponent(name)}`;

// Each button has a place of its own, so that it keeps the focus when another comes or goes.
function actions({ name, role, state, cloning }, failingOver) {
  const mayRejoin = role === 'replica' && !cloning && !(failingOver && state === 'fenced');
  const button = (action, label, spoken) => html('button', { 'data-action': action, 'data-name': name, 'aria-label': spoken }, label);
  return html('div', { class: 'actions' }, [
    mayRejoin && ['broken', 'diverged', 'fenced'].includes(state) && button('rejoin', 'Rejoin', `Rejoin ${name}`),
    mayRejoin && button('open-clone', 'Rejoin by clone…', `Rejoin by clone: ${name}`),
    button('open-edit-instance', 'Edit…', `Edit ${name}`),
    button('open-remove-instance', 'Remove…', `Remove ${name}`),
  ].map((each) => html('span', {}, each)));
}

function cells(instance, failingOver) {
  const { name, mysql_addr: addr, version, role, priority, behind_transactions: behind } = instance;
  const tone = instanceTone(instance);
  return [
    wrap(html('b', {}, name), small(addr)), [role, version && small(`MySQL ${version}`)],
    [badge(tone, instanceState(instance)), ' ', instance.maintenance && badge('idle', 'maintenance'), note(tone === 'bad' ? 'bad' : 'warn', sentence(instance.last_error))],
    role === 'replica' && instance.lag_seconds !== null ? [instanceLag(instance).figure, behind > 0 && small(plural(behind, 'transaction'))] : '–',
    [priority, priority === 0 && small('never promoted'), instance.candidate_rank === 1 && small('first candidate')],
    actions(instance, failingOver),
  ];
}

function firstInstanceHint({ overview, router }) {
  const steps = overview.read_only ? '' : html('span', { class: 'actions' },
    html('button', { 'data-action': 'open-policy' }, 'Set the policy…'), router && html('button', { 'data-action': 'open-ports' }, 'Open a write port…'));
  return empty('For automatic failover, give the policy an admin login, add the source and each replica as an instance, and turn it on. In a terminal: ',
    code(command('instance add db1 --mysql-addr HOST:3306')), steps);
}

export function instancesView(state) {
  const { instances, errors } = state;
  return html('div', { class: 'stack' },
    errors.instances && note('bad', `This panel is stale: ${errors.instances}`),
    instances.length > 0
      ? table(['Instance', 'Role', 'State', 'Lag', 'Priority', ''], instances, (instance) => cells(instance, isFailingOver(state)))
      : !errors.instances && firstInstanceHint(state));
}

// Shows above the table what comes of a button that has no dialog.
export async function actOnInstance(waiting, whenFailed, work) {
  await attempt(find('#instances-outcome'), waiting, () => work().catch((error) => {
    throw new Error(`${whenFailed} ${sentence(error.message)}`);
  }));
  find('#instances-outcome').scrollIntoView({ block: 'nearest' });
}

function cloneConsequence({ name, mysql_addr: addr, errant_gtid_set: errant, errant_files: files }) {
  return [
    note('bad', `All the data on ${name} (${addr}) is replaced by a copy of a healthy instance. This cannot be undone.`),
    errant && html('p', {}, 'Only this server has ', code(errant), files?.length > 0
      ? '. The files that the cluster has saved of it are kept.'
      : '. None of that is saved yet. The cluster tries first, and clones even if it cannot.'),
    html('p', {}, 'MySQL restarts after the copy. If nothing like systemd supervises it, it stops, and you start it again.'),
  ];
}

function removalConsequence({ name, role, errant_files: files }) {
  return [
    html('p', {}, role === 'source'
      ? `${name} stays the source, but the cluster no longer fences or opens it.`
      : `The cluster no longer watches, promotes or reads from ${name}. The server and its data stay as they are.`),
    files?.length > 0 && note('warn', 'Its saved transactions are kept, but this page no longer lists them. Download or delete them first.'),
  ];
}

export function setUpInstances(poller) {
  const named = (name) => poller.state.instances.find((instance) => instance.name === name);
  const asInstance = (action, selector, title, prepare) => onAction(action, ({ dataset: { name } }) =>
    openDialogFor(selector, { title: title(name), ...prepare(named(name)), subject: { name } }));

  onAction('open-add-instance', () => {
    const { syncer, policy } = poller.state;
    openDialogFor('#add-instance', {
      values: { mysql_addr: sourceInstance(poller.state) ? '' : syncer.mysql_addr },
      consequence: `The cluster logs in as ${policy?.admin_user ? `${policy.admin_user}, by the policy` : 'the syncer does, since the policy has no admin user'}. ` +
        'Any server but the source is made read-only, and then replicates from the cluster.',
    });
  });
  submitChange(poller, '#add-instance', 'Checking the server…', ({ name, ...request }) => {
    // The same route changes an instance, and must not move or clone one by a slip.
    if (named(name)) throw new Error(`There is already an instance named ${name}. Choose another name.`);
    return put(instancePath(name), request);
  });

  asInstance('open-edit-instance', '#edit-instance', (name) => `Edit ${name}`, ({ priority, maintenance }) => ({ values: { priority, maintenance } }));
  submitChange(poller, '#edit-instance', 'Asking the leader…', (_, form) => put(instancePath(form.dataset.name), changedFields(form)));

  asInstance('open-clone', '#clone', (name) => `Replace the data of ${name}?`, (instance) => ({ consequence: cloneConsequence(instance) }));
  submitChange(poller, '#clone', 'Asking the leader…', (_, form) => change('POST', `${instancePath(form.dataset.name)}/rejoin`, { clone: true }));

  asInstance('open-remove-instance', '#remove-instance', (name) => `Remove ${name}?`, (instance) => ({ consequence: removalConsequence(instance) }));
  submitChange(poller, '#remove-instance', 'Asking the leader…', (_, form) => change('DELETE', instancePath(form.dataset.name)));

  onAction('rejoin', ({ dataset: { name } }) => actOnInstance(`Rejoining ${name}…`, `Cannot rejoin ${name}.`, async () => {
    await change('POST', `${instancePath(name)}/rejoin`);
    poller.refresh();
  }));
  // A refusal is out of date once the operator goes on to something else.
  for (const dialog of document.querySelectorAll('dialog')) {
    dialog.addEventListener('close', () => find('#instances-outcome').ariaBusy || render(find('#instances-outcome .outcome')));
  }
}
