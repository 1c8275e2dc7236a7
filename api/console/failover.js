// Plans, runs, shows and aborts a failover.
import { change } from './api.js';
import { CandidateChoice } from './candidates.js';
import { isFailingOver, nameAt } from './cluster.js';
import { find, html, onAction, render } from './dom.js';
import { moment, seconds, sentence } from './format.js';
import { attempt, onSubmit, openDialog, showOutcome, submitChange } from './forms.js';
import { badge, facts, note } from './parts.js';
import { stepsView } from './steps.js';

const shownAfterMillis = 15 * 60_000;

const warningsOf = (status) => status.warnings.map((warning) => note('warn', sentence(warning)));

const planView = (status) => [
  html('h3', {}, `The plan, from ${status.old_source} to ${status.candidate}. Nothing has changed yet.`),
  html('ol', {}, status.plan.map((step) => html('li', {}, sentence(step)))), warningsOf(status),
];

// What the operator agrees to. Numbers are left out, as ports and ages change all the time, except those of errant transactions.
const stakesOf = (status) => JSON.stringify([status.old_source, status.candidate, status.warnings.filter((warning) => warning.startsWith('forced:'))
  .map((risk) => (risk.includes('errant transactions') ? risk : risk.replace(/[\d.]+(ms|[hms])?/g, '')))]);

function serverAt(state, addr) {
  const name = nameAt(state, addr);
  return name === addr ? addr : `${name} (${addr})`;
}

export function failoverView(state) {
  const { failover: status, overview } = state;
  const running = isFailingOver(state);
  if (!running && !(Date.parse(overview.time) - Date.parse(status.finished_at) < shownAfterMillis)) return null;
  return html('div', { class: 'card' },
    html('header', {}, html('h2', {}, status.automatic ? 'Automatic failover ' : 'Failover ', badge(status.state === 'done' ? 'ok' : 'warn', status.state)),
      status.state === 'running' && html('button', { class: 'danger', 'data-action': 'open-abort' }, 'Abort…')),
    facts([['From', serverAt(state, status.old_source)], ['To', status.candidate ? serverAt(state, status.candidate) : 'not chosen yet'],
      ['Started', moment(status.started_at)], !running && ['Finished', moment(status.finished_at)],
      !running && ['Took', seconds((Date.parse(status.finished_at) - Date.parse(status.started_at)) / 1000)]]),
    html('div', { class: 'stack' }, (status.state === 'running' || status.state === 'done') && stepsView(status)),
    status.last_error && note(running ? 'bad' : 'warn', `At step ${status.step}: ${status.last_error}`), warningsOf(status));
}

// The login's fields are folded away if the policy has one.
function offerLogin({ policy }) {
  const user = policy?.admin_user;
  find('#failover-login').open = !user;
  find('#failover-login summary').hidden = !user;
  render(find('#failover-login summary'), `Log in as someone other than ${user}`);
  find('#failover [name=admin_user]').placeholder = user || 'the replication user';
}

// Returns a function that keeps the open dialog up to date.
export function setUpFailover(poller) {
  const form = find('#failover form');
  const candidates = new CandidateChoice(form);
  const confirm = find('#confirm-failover');
  // Only the very request that passed a dry run can be confirmed.
  let checked = null;
  let edits = 0;
  const setChecked = (passed) => {
    checked = passed;
    confirm.disabled = !passed;
  };
  const dryRun = (request) => change('POST', 'failover', { ...request, dry_run: true });
  for (const type of ['input', 'reset']) {
    form.addEventListener(type, () => {
      edits++;
      if (checked) showOutcome(form);
      setChecked(null);
    });
  }

  const update = (state) => {
    candidates.update(state);
    render(find('#failover-steps'), state.failover.state === 'running' && stepsView(state.failover));
  };
  onAction('open-failover', () => {
    if (!form.ariaBusy) {
      candidates.reset(poller.state);
      offerLogin(poller.state);
    }
    update(poller.state);
    openDialog('#failover');
    form.querySelector('input:is([type=radio]:checked, [name=mysql_addr]:enabled)').focus();
  });
  onSubmit(form, 'Checking both servers…', async (request) => {
    setChecked(null);
    const editsBefore = edits;
    const status = await dryRun(request);
    if (edits !== editsBefore) return note('idle', 'The fields changed meanwhile. Make another dry run.');
    setChecked({ request, stakes: stakesOf(status) });
    return planView(status);
  });
  onAction('confirm-failover', () => attempt(form, 'Failing over. It goes on if you close this dialog, and the page then offers to abort it.', async () => {
    const { request, stakes } = checked;
    setChecked(null);
    try {
      // The plan on the screen may be old, and force would accept whatever has gone wrong since.
      if (stakesOf(await dryRun(request)) !== stakes) throw new Error('The source or the risks have changed since the dry run, so nothing was done. Make another.');
      await change('POST', 'failover', request);
      find('#failover').close();
    } catch (error) {
      // A refusal leaves no trace in the cluster's status, so it must be seen here.
      if (!find('#failover').open) find('#failover').showModal();
      throw error;
    } finally {
      poller.refresh();
    }
  }));

  onAction('open-abort', () => openDialog('#abort'));
  submitChange(poller, '#abort', 'Aborting…', () => change('DELETE', 'failover'));
  return (state) => find('#failover').open && update(state);
}
