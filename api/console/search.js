// Finds a transaction by its GTID or by a time.
import { read } from './api.js';
import { find } from './dom.js';
import { moment, sentence } from './format.js';
import { onSubmit } from './forms.js';
import { code, facts, note } from './parts.js';

export function setUpSearch() {
  onSubmit(find('#search'), 'Searching…', async ({ point = '' }) => {
    const query = new URLSearchParams({ [/^\d{4}-\d\d-\d\d/.test(point) ? 'time' : 'gtid']: point });
    const found = await read(`binlog/locate?${query}`).catch((error) => {
      throw new Error(sentence(error.message.replace(/^(time|gtid): /, '')));
    });
    return [
      !found.gtid && note('idle', 'Nothing was committed then or later. This is the end of the log.'),
      facts([
        found.gtid && ['Transaction', code(found.gtid)],
        found.time && ['Committed', moment(found.time)],
        ['Position', code(`${found.file}:${found.position}`)],
        ['All before it', code(found.gtid_set || 'nothing')],
      ]),
    ];
  });
}
