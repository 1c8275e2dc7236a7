// Lists, pauses and resumes the jobs that the cluster runs, and has them copy tables again.
import { change } from './api.js';
import { isCopying, jobLag, jobTone } from './cluster.js';
import { find, html, onAction, render } from './dom.js';
import { count, plural, seconds } from './format.js';
import { openDialogFor, submitChange } from './forms.js';
import { command } from './hints.js';
import { badge, code, empty, note, small, table, wrap } from './parts.js';

// The bar follows copy_percent, which never falls. The tables' estimates come one by one, and would make it jump.
function copyProgress({ tables, copy_percent: percent, rows_per_second: rate, counters }) {
  return [
    percent !== null && [html('progress', { max: 100, value: percent, 'aria-label': 'Share copied' }), `${Math.floor(percent)}%, `],
    plural(counters.rows_written, 'row'),
    small(`${tables.filter((each) => each.done).length} of ${plural(tables.length, 'table')}, ${count(rate)} rows/s`),
  ];
}

const mostResyncsShown = 5;

function resyncProgress({ resyncs, resyncing_tables: all, stream_lag_seconds: behind }) {
  const shown = (resyncs ?? []).slice(0, mostResyncsShown);
  return shown.length > 0 && html('div', {},
    shown.map(({ name, cause, state, rows, estimate }) => html('div', { title: cause },
      state !== 'waiting' && html('progress', { max: Math.max(estimate, rows, 1), value: rows, 'aria-label': `Share of ${name} copied again` }),
      small(`Resync of ${name}: ${state}${state === 'waiting' ? '' : `, ${plural(rows, 'row')}`}`))),
    all > shown.length && small(`and ${count(all - shown.length)} more`),
    behind !== null && small(`The other tables are ${seconds(behind)} behind`));
}

function progress(job) {
  if (isCopying(job)) return copyProgress(job);
  const { changes_applied: applied, rows_written: written, rows_rejected: rejected, rows_missing: missing, conflicts, restarts, resyncs_done: resynced } = job.counters;
  const mishaps = Object.entries({ rejected, missing, conflicts, restarts }).filter(([, n]) => n > 0);
  return [
    job.state === 'running' ? `${count(job.changes_per_second)} changes/s ` : '– ',
    mishaps.map(([name, n]) => badge('warn', `${name}: ${count(n)}`)),
    small(`${plural(written, 'row')} copied, ${plural(applied, 'change')} applied${resynced > 0 ? `, ${plural(resynced, 'resync')} done` : ''}`),
    resyncProgress(job),
  ];
}

function cells(job) {
  const [verb, label] = job.state === 'running' || job.state === 'pending' ? ['pause', 'Pause'] : ['resume', 'Resume'];
  return [
    wrap(html('b', {}, job.name), small(`${job.sources.join(', ')} → ${job.targets.join(', ')}`)),
    [badge(jobTone(job), job.state), job.state === 'running' && small(job.phase), job.giving_way && small(`Giving way: ${job.giving_way}`), note(job.state === 'failed' ? 'bad' : 'warn', job.last_error)],
    job.member || '–', job.state === 'done' ? '–' : jobLag(job).text, progress(job),
    job.state !== 'done' && html('div', { class: 'actions' },
      html('button', { 'data-action': 'steer-job', 'data-name': job.name, 'data-verb': verb, 'aria-label': `${label} ${job.name}` }, label),
      html('button', { 'data-action': 'open-resync', 'data-name': job.name, 'aria-label': `Resync tables of ${job.name}` }, 'Resync…')),
  ];
}

export const jobsView = ({ jobs, errors }) => html('div', { class: 'stack' },
  errors.jobs && note('bad', `This panel is stale: ${errors.jobs}`),
  jobs.length > 0
    ? table(['Job', 'State', 'Member', 'Lag', 'Progress', ''], jobs, cells)
    : !errors.jobs && empty('The cluster runs no job. Give it one with ', code(command('job submit FILE'))));

const resyncConsequence = 'Each table is copied from the source again, while the job’s other tables go on. A database keeps its old rows, ' +
  'which stand still until the new copy takes their place. A target of messages gets a truncate, and then every row.';

async function resync({ tables }, { dataset: { name } }) {
  const answer = await change('POST', `jobs/${encodeURIComponent(name)}/resync`, { tables: tables.split(',').map((each) => each.trim()).filter(Boolean) });
  const what = answer.tables.length > 3 ? plural(answer.tables.length, 'table') : answer.tables.join(', ');
  render(find('#jobs-outcome'), answer.state === 'queued'
    ? note('warn', `The request to resync ${what} is kept: ${answer.note}.`)
    : note('ok', `${name} has accepted the resync of ${what}.`));
}

export function setUpJobs(poller) {
  submitChange(poller, '#resync', 'Asking the job…', resync);
  onAction('open-resync', ({ dataset: { name } }) =>
    openDialogFor('#resync', { title: `Resync tables of ${name}?`, consequence: resyncConsequence, subject: { name } }));
  onAction('steer-job', async ({ dataset: { name, verb } }) => {
    const outcome = find('#jobs-outcome');
    render(outcome, note('idle', `Asking ${name} to ${verb}…`));
    try {
      await change('POST', `jobs/${encodeURIComponent(name)}/${verb}`);
      render(outcome);
    } catch (error) {
      render(outcome, note('bad', `Cannot ${verb} ${name}. ${error.message}`));
    }
    poller.refresh();
  });
}
