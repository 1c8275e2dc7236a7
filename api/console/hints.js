// Commands that work as they are pasted, once the capitals are filled in.
import { token } from './api.js';
import { scope } from './scope.js';

export const command = (words) =>
  `binraft ${words}${scope.channel && ` --channel ${scope.channel}`} --admin-url ${location.origin}${token.get() ? ' --token TOKEN' : ''}`;

export const startSource = () => command('source start --mysql-addr HOST:3306 --mysql-user USER --mysql-password PASSWORD');

export const joinCommand = ({ name = 'NAME', peer_url: peer = 'PEER_URL', admin_url: admin = 'ADMIN_URL', learner }) =>
  `binraft serve --name ${name} --data-dir DIR --peer-url ${peer} --admin-url ${admin} --mysql-addr HOST:3390 --join ${location.origin}` +
  `${learner ? ' --learner' : ''}${token.get() ? ' --token TOKEN' : ''}`;

export function attachReplica(addr) {
  const [, host, port] = addr.match(/^\[?(.*?)\]?:(\d+)$/);
  return `CHANGE REPLICATION SOURCE TO SOURCE_HOST = '${host}', SOURCE_PORT = ${port}, SOURCE_USER = 'repl', SOURCE_PASSWORD = 'PASSWORD', ` +
    'SOURCE_AUTO_POSITION = 1, SOURCE_SSL = 1; START REPLICA;';
}
