// Shows and changes this member's write port and read port.
import { put } from './api.js';
import { nameAt } from './cluster.js';
import { html, onAction } from './dom.js';
import { count, plural, sentence } from './format.js';
import { changedFields, openDialogFor, submitChange } from './forms.js';
import { code, note, table, wrap } from './parts.js';

export function portsView(state) {
  const { router, instances, overview, errors } = state;
  if (!router || (instances.length === 0 && !router.write_addr && !router.read_addr && !router.last_error)) return null;
  const ports = [
    { kind: 'Write', addr: router.write_addr, targets: router.source ? [router.source] : [], connections: router.write_connections },
    { kind: 'Read', addr: router.read_addr, targets: router.readers ?? [], connections: router.read_connections },
  ];
  const waiting = router.waiting_connections > 0 ? ` ${plural(router.waiting_connections, 'connection is', 'connections are')} waiting.` : '';
  return html('div', { class: 'card' },
    html('header', {}, html('h2', {}, `Application ports of ${overview.member}`), html('button', { 'data-action': 'open-ports' }, 'Edit ports…')),
    html('div', { class: 'stack' },
      errors.router && note('bad', `This panel is stale: ${errors.router}`),
      note('bad', sentence(router.last_error)),
      router.write_addr && router.wait_reason && note('warn', sentence(`New connections to the write port wait: ${router.wait_reason}`) + waiting)),
    table(['Port', 'Address', 'Leads to', 'Connections'], ports, ({ kind, addr, targets, connections }) => [
      html('b', {}, kind), addr ? code(addr) : 'closed',
      wrap((addr && targets.map((target) => nameAt(state, target)).join(', ')) || '–'), addr || connections > 0 ? count(connections) : '–',
    ]));
}

export function setUpPorts(poller) {
  onAction('open-ports', () => openDialogFor('#edit-ports', { title: `Application ports of ${poller.state.overview.member}`, values: poller.state.router }));
  // A port that could not open shows as closed, so an empty field that is unchanged then gives it up.
  submitChange(poller, '#edit-ports', 'Opening…', (fields, form) =>
    put('router', poller.state.router?.last_error ? { write_addr: '', read_addr: '', ...fields } : changedFields(form)));
}
