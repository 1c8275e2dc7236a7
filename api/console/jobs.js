// Lists, pauses and resumes the jobs that the cluster runs.
import { change } from './api.js';
import { isCopying, jobLag, jobTone } from './cluster.js';
import { find, html, onAction, render } from './dom.js';
import { count, plural } from './format.js';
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

function progress(job) {
  if (isCopying(job)) return copyProgress(job);
  const { changes_applied: applied, rows_written: written, rows_rejected: rejected, rows_missing: missing, conflicts, restarts } = job.counters;
  const mishaps = Object.entries({ rejected, missing, conflicts, restarts }).filter(([, n]) => n > 0);
  return [
    job.state === 'running' ? `${count(job.changes_per_second)} changes/s ` : '– ',
    mishaps.map(([name, n]) => badge('warn', `${name}: ${count(n)}`)),
    small(`${plural(written, 'row')} copied, ${plural(applied, 'change')} applied`),
  ];
}

function cells(job) {
  const [verb, label] = job.state === 'running' || job.state === 'pending' ? ['pause', 'Pause'] : ['resume', 'Resume'];
  return [
    wrap(html('b', {}, job.name), small(`${job.sources.join(', ')} → ${job.targets.join(', ')}`)),
    [badge(jobTone(job), job.state), job.state === 'running' && small(job.phase), job.giving_way && small(`Giving way: ${job.giving_way}`), note(job.state === 'failed' ? 'bad' : 'warn', job.last_error)],
    job.member || '–', job.state === 'done' ? '–' : jobLag(job).text, progress(job),
    job.state !== 'done' && html('button', { 'data-action': 'steer-job', 'data-name': job.name, 'data-verb': verb, 'aria-label': `${label} ${job.name}` }, label),
  ];
}

export const jobsView = ({ jobs, errors }) => html('div', { class: 'stack' },
  errors.jobs && note('bad', `This panel is stale: ${errors.jobs}`),
  jobs.length > 0
    ? table(['Job', 'State', 'Member', 'Lag', 'Progress', ''], jobs, cells)
    : !errors.jobs && empty('The cluster runs no job. Give it one with ', code(command('job submit FILE'))));

export function setUpJobs(poller) {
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
