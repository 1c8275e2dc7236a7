// Lists, downloads and deletes the saved transactions of diverged instances.
import { change, download } from './api.js';
import { html, onAction } from './dom.js';
import { bytes, moment } from './format.js';
import { openDialogFor, submitChange } from './forms.js';
import { actOnInstance, instancePath } from './instances.js';
import { code, note, table, wrap } from './parts.js';

// The browser reads a download's content a moment after the click.
const keepDownloadMillis = 60_000;

function cells({ instance, name, gtid_set: set, size, saved_at: saved }) {
  const button = (action, label, verb) =>
    html('button', { 'data-action': action, 'data-name': instance, 'data-file': name, 'aria-label': `${verb} ${name}` }, label);
  return [
    html('b', {}, instance), wrap(code(name)), wrap(code(set)), bytes(size), moment(saved),
    html('div', { class: 'actions' }, button('download-errant', 'Download', 'Download'), button('open-delete-errant', 'Delete…', 'Delete')),
  ];
}

export function errantView({ instances }) {
  const files = instances.flatMap(({ name, errant_files: saved }) => (saved ?? []).map((file) => ({ ...file, instance: name })));
  return files.length > 0 && html('div', { class: 'stack' },
    html('h3', {}, 'Saved errant transactions'),
    html('p', { class: 'muted' }, 'These were on an instance, and never in the cluster. Read a file with ', code('mysqlbinlog -v FILE'), '.'),
    table(['Instance', 'File', 'Transactions', 'Size', 'Saved', ''], files, cells));
}

export function setUpErrant(poller) {
  // A plain link could not carry the token.
  onAction('download-errant', ({ dataset: { name, file } }) => actOnInstance(`Downloading ${file}…`, `Cannot download ${file}.`, async () => {
    const url = URL.createObjectURL(await download(`${instancePath(name)}/errant?${new URLSearchParams({ file })}`));
    html('a', { href: url, download: file }).click();
    setTimeout(() => URL.revokeObjectURL(url), keepDownloadMillis);
  }));
  onAction('open-delete-errant', ({ dataset: { name, file } }) => openDialogFor('#delete-errant', {
    subject: { name, file },
    consequence: note('bad', `${file} is deleted from every member. Once ${name} has been cloned, it is the only copy of these transactions.`),
  }));
  submitChange(poller, '#delete-errant', 'Asking the leader…', (_, { dataset: { name, file } }) =>
    change('DELETE', `${instancePath(name)}/errant/${encodeURIComponent(file)}`));
}
