// Lists what the cluster has detected, decided and done.
import { stateTone } from './cluster.js';
import { html } from './dom.js';
import { exactMoment, plural, sentence } from './format.js';
import { badge, note, prose, small, table } from './parts.js';

const shownAtOnce = 8;

const tones = {
  source_dead: 'bad', failover_refused: 'bad', hook_failed: 'bad', action_failed: 'bad',
  failover_started: 'warn', failover_aborted: 'warn', candidate_changed: 'warn', leader_moved: 'warn', not_ready: 'warn', errant_saved: 'warn',
  failover_done: 'ok', source_opened: 'ok', instance_attached: 'ok', clone_done: 'ok', ready: 'ok',
};

// An instance's name keeps its case.
const messageOf = ({ message, instance }) => (instance && message.startsWith(instance) ? `${message}.` : sentence(message));

const eventTable = (events) => table(['Time', 'Event', 'Message', 'Leader'], events, (event) => [
  html('time', { datetime: event.time }, exactMoment(event.time)),
  badge(event.kind === 'instance_state' ? stateTone(event.state) : tones[event.kind] ?? 'idle', event.kind.replaceAll('_', ' ')),
  html('div', { class: 'message' }, prose(messageOf(event)), event.evidence?.map(small)), event.member,
]);

export function eventsView({ events, errors }) {
  if (events.length === 0) return null;
  const older = events.slice(shownAtOnce);
  return html('div', { class: 'card' }, html('h2', {}, 'Events'),
    html('div', { class: 'stack' }, errors.events && note('bad', `This panel is stale: ${errors.events}`), eventTable(events.slice(0, shownAtOnce))),
    older.length > 0 && html('details', {}, html('summary', {}, plural(older.length, 'older event')), eventTable(older)));
}
