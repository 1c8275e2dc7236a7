// Lists the replicas and other readers of every member, and ends their sessions.
import { change } from './api.js';
import { openPorts, readerLag, readerName, readersOf } from './cluster.js';
import { html, onAction } from './dom.js';
import { bytes, moment } from './format.js';
import { openDialogFor, submitChange } from './forms.js';
import { attachReplica, command } from './hints.js';
import { badge, code, empty, note, small, table, wrap } from './parts.js';
import { scope } from './scope.js';

function cells(reader) {
  const { tone, text } = readerLag(reader);
  return [
    wrap(html('b', {}, readerName(reader)), small(`${reader.job ? 'A job, as ' : ''}${reader.user} from ${reader.remote_addr}${reader.tls ? ', TLS' : ''}`)),
    reader.member, reader.server_id, badge(tone, text),
    code(reader.binlog_file ? `${reader.binlog_file}:${reader.binlog_position}` : '–'), bytes(reader.sent_bytes), moment(reader.connect_time),
    scope.caller && html('button', {
      'data-action': 'open-end-session', 'data-name': reader.connection_id, 'data-reader': readerName(reader), 'aria-label': `End the session of ${readerName(reader)}`,
    }, 'End…'),
  ];
}

function firstReaderHint(state) {
  const [port] = openPorts(state);
  if (!port) return empty('No reader can connect, as every MySQL port is closed. Open this member’s with ', code(command('server start')));
  return empty('No reader is connected. Add a login with ', code(command('user set repl --password PASSWORD')), ' and then run on a replica ', code(attachReplica(port)));
}

export function readersView(state) {
  const readers = readersOf(state);
  const silent = state.overview.members.filter((member) => !member.reachable).map((member) => member.name);
  return html('div', { class: 'stack' },
    readers.length > 0
      ? table(['Reader', 'Member', 'Server id', 'Lag', 'Position', 'Sent', 'Connected', ''], readers, cells)
      : firstReaderHint(state),
    silent.length > 0 && note('warn', `The readers of ${silent.join(', ')} are not known.`));
}

export function setUpReaders(poller) {
  onAction('open-end-session', ({ dataset: { name: id, reader } }) =>
    openDialogFor('#end-session', { title: `End the session of ${reader}?`, subject: { id } }));
  submitChange(poller, '#end-session', 'Asking its member…', (_, { dataset: { id } }) => change('DELETE', `sessions/${id}`));
}
