// Shows how far a failover has got.
import { html } from './dom.js';
import { count, plural, seconds } from './format.js';

const titles = {
  approach: 'Let the candidate come close', fence: 'Fence the old source', choose: 'Choose another candidate', catch_up: 'Catch up',
  semi_sync: 'Set up semi-sync', repoint: 'Follow the new source', open: 'Open it for writes',
};

function progressView({ applied_transactions: applied, left_transactions: left, seconds_left: time }) {
  return html('p', { class: 'catch-up' },
    html('progress', { max: applied + left, value: applied, 'aria-label': 'Share applied' }),
    `${plural(applied, 'transaction')} applied, ${count(left)} left, ${time === null ? 'time unknown' : `about ${seconds(time)} to go`}`);
}

// It is for a failover that is running or done.
export function stepsView({ state, step, automatic, progress }) {
  const steps = Object.keys(titles).filter((name) => (name === 'approach' ? !automatic : name !== 'choose' || name === step));
  const reached = state === 'done' ? steps.length : steps.indexOf(step);
  return [
    html('ol', { class: 'steps', 'aria-label': 'Steps' }, steps.map((name, i) =>
      html('li', { class: i < reached ? 'ok' : i === reached ? 'warn' : 'idle', 'aria-current': i === reached && 'step' }, titles[name]))),
    progress && state === 'running' && progressView(progress),
  ];
}
