// Lists the replicas and other readers of every member.
import { readerLag, readerName, readersOf } from './cluster.js';
import { html } from './dom.js';
import { bytes, moment } from './format.js';
import { badge, code, empty, note, small, table, wrap } from './parts.js';

function cells(reader) {
  const { tone, text } = readerLag(reader);
  return [
    wrap(html('b', {}, readerName(reader)), small(`${reader.user} from ${reader.remote_addr}${reader.tls ? ', TLS' : ''}`)),
    reader.member, reader.server_id, badge(tone, text),
    code(reader.binlog_file ? `${reader.binlog_file}:${reader.binlog_position}` : '–'), bytes(reader.sent_bytes), moment(reader.connect_time),
  ];
}

export function readersView(state) {
  const readers = readersOf(state);
  const silent = state.overview.members.filter((member) => !member.reachable).map((member) => member.name);
  return html('div', { class: 'stack' },
    readers.length > 0
      ? table(['Reader', 'Member', 'Server id', 'Lag', 'Position', 'Sent', 'Connected'], readers, cells)
      : empty('No reader is connected. Point a replica at any member’s MySQL port, with ', code('SOURCE_AUTO_POSITION = 1'), '.'),
    silent.length > 0 && note('warn', `The readers of ${silent.join(', ')} are not known.`));
}
