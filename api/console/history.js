// Shows how much history is kept, and what keeps it.
import { html } from './dom.js';
import { bytes, moment, plural } from './format.js';
import { badge, code, empty, facts, note, small, table, wrap } from './parts.js';

function summary({ held_bytes: held, files: fileCount, retain_size: size, retain_age: age, hard_cap: cap, oldest_commit_at: oldest, archive }) {
  const limits = [size > 0 && bytes(size), parseFloat(age) > 0 && age].filter(Boolean);
  return facts([
    ['On disk', [size > 0 && html('progress', { max: size, value: held, 'aria-label': 'Share of the size limit' }), `${bytes(held)} in ${plural(fileCount, 'file')}`]],
    ['Reaches back to', moment(oldest)],
    ['Limit', limits.join(' or ') || 'none'],
    (cap > 0 || size > 0) && ['Hard cap', bytes(cap || 2 * size)],
    ['Archive', archive ? [code(archive.url), `, through ${archive.last_file || 'no file yet'}, ${plural(archive.pending_files, 'file')} waiting`] : 'none'],
  ]);
}

const holdCells = (hold) => [
  wrap(hold.name, hold.missing_gtid_set && note('bad', `It needs what is gone: ${hold.missing_gtid_set}`)),
  code(hold.file || '–'), bytes(hold.bytes), moment(hold.moved_at),
];

const fileCells = (file) => [
  [code(file.name), small(`from ${file.source_file}`)], bytes(file.size), moment(file.created_at), moment(file.last_event_at),
  wrap(code(file.gtid_set || '–')), file.archived && badge('ok', 'archived'),
];

export function historyView({ retention, holds = [], files = [], errors }) {
  const error = errors.retention ?? errors.holds ?? errors.files;
  return [
    html('div', { class: 'stack' },
      error && note('bad', `This panel is stale: ${error}`),
      retention && [summary(retention), retention.warnings.map((warning) => note('warn', warning)), note('bad', retention.archive?.last_error)],
      holds.length > 0 && table(['Hold', 'Oldest file needed', 'Keeps', 'Last moved'], [...holds].sort((a, b) => b.bytes - a.bytes), holdCells)),
    files.length > 0
      ? html('details', {}, html('summary', {}, retention?.files > files.length ? `The newest ${files.length} files` : 'Files, newest first'),
        table(['File', 'Size', 'Created', 'Last commit', 'Transactions', ''], [...files].reverse(), fileCells))
      : !error && empty('No history yet. Files appear once a source is read.'),
  ];
}
