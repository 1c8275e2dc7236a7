// Prints, as a line of JSON, each row change or error that zongji reports.
import { pathToFileURL } from 'node:url';

const { packages, login, options } = JSON.parse(process.argv[2]);
const { default: ZongJi } = await import(pathToFileURL(`${packages}/node_modules/@vlasky/zongji/index.js`));

const actions = { writerows: 'insert', updaterows: 'update', deleterows: 'delete' };
const print = (change) => console.log(JSON.stringify(change));

const client = new ZongJi(login);
client.on('error', (error) => print({ action: `zongji failed: ${error.message}` }));
client.on('binlog', (event) => {
  const action = actions[event.getEventName()];
  if (!action) return;
  for (const row of event.rows) {
    const columns = Object.entries(action === 'update' ? row.after : row);
    print({ action, row: Object.fromEntries(columns.map(([name, value]) => [name, String(value)])) });
  }
});
client.start({ serverId: 78, ...options });
