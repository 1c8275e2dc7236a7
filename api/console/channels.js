// Chooses between the list of all channels and the page of one, and draws the list.
import { absentStatus, CallError, read } from './api.js';
import { find, html, render } from './dom.js';
import { bytes, clip, count, plural, seconds } from './format.js';
import { badge, code, empty, prose, small, table } from './parts.js';
import { channelInURL, channelLink, defaultChannel, scope } from './scope.js';

const tones = { down: 'bad', degraded: 'warn', moving: 'warn', ok: 'ok', idle: 'idle' };
const mostProblemsShown = 3;
const lookAgainMillis = 10_000;

// A name such as ".." must never become part of a path.
const isChannelName = (name) => /^\w[\w.-]{0,63}$/.test(name);

// A member that is too old for channels lacks these routes.
const readIfThere = (path) => read(path).catch((error) => {
  if (error.status !== absentStatus) throw error;
  return null;
});

// Fills in the scope, and returns the channels if it has read them.
export async function findScope() {
  const caller = await readIfThere('/whoami');
  const wanted = channelInURL() || caller?.channel || '';
  const channels = caller && !wanted ? await readIfThere('/channels') : null;
  Object.assign(scope, { known: true, caller, fleet: channels?.length > 1, channel: !caller && wanted === defaultChannel ? '' : wanted });
  if (scope.channel && (!caller || !isChannelName(wanted) || (caller.channel && caller.channel !== wanted))) throw new CallError(absentStatus, '');
  return channels;
}

export function absentVerdict() {
  const own = scope.caller?.channel;
  if (own && own !== scope.channel) {
    return ['idle', 'This token is for another channel', ['It shows only ', html('a', { href: channelLink(own) }, own), '.']];
  }
  return ['idle', 'No such channel', `The cluster has no channel named “${clip(scope.channel, 80)}”`, 'It may have been removed'];
}

export function fleetVerdict(channels) {
  const counts = Object.keys(tones).map((health) => [health, channels.filter((channel) => channel.health === health).length]).filter(([, n]) => n > 0);
  const [worst, n] = counts[0];
  const tally = counts.map(([health, each]) => `${count(each)} ${health}`).join(', ');
  if (worst === 'idle') return ['idle', 'No channel follows a source', tally];
  if (worst === 'ok') return ['ok', 'No channel has a problem', tally];
  return [tones[worst], `${count(n)} of ${plural(channels.length, 'channel')} ${n === 1 ? 'is' : 'are'} ${worst}`, tally];
}

function cells(channel) {
  const { name, health, source, running, lossless, lag_seconds: behind } = channel;
  const problems = channel.problems ?? [];
  // If no member that has it answers, only its placement is known.
  const described = channel.members?.length > 0;
  return [
    html('a', { href: channelLink(name), 'data-name': name }, html('b', {}, name)), badge(tones[health] ?? 'idle', health),
    problems.length > 0 && html('div', { class: 'message' },
      problems.slice(0, mostProblemsShown).map((problem) => html('div', {}, prose(problem))),
      problems.length > mostProblemsShown && small(`and ${count(problems.length - mostProblemsShown)} more`)),
    channel.leader || '–', (described ? channel.members : channel.placement)?.join(', ') || '–', source ? code(source) : '–',
    running ? badge(lossless ? 'ok' : 'warn', lossless ? 'yes' : 'no') : '–',
    channel.connected && behind !== null ? seconds(behind) : '–',
    described ? bytes(channel.held_bytes) : '–', described ? count(channel.readers) : '–',
  ];
}

const textOf = ({ name, health, source, members, placement, problems }) => [name, health, source, members, placement, problems].flat().join(' ').toLowerCase();

// The member has put the worst first.
export function channelsView(channels) {
  const words = find('#channel-filter').value.toLowerCase().split(/\s+/).filter(Boolean);
  const matching = words.length === 0 ? channels : channels.filter((channel) => {
    const text = textOf(channel);
    return words.every((word) => text.includes(word));
  });
  return matching.length > 0
    ? table(['Channel', 'Health', 'Problems', 'Leader', 'Members', 'Source', 'Lossless', 'Lag', 'Size', 'Readers'], matching, cells)
    : empty('No channel matches the filter.');
}

export function setUpChannels(poller) {
  // The filter is kept in the tab's history, so that Back returns to the same rows.
  const filter = find('#channel-filter');
  filter.value = history.state?.filter ?? '';
  filter.addEventListener('input', () => {
    render(find('#channels'), channelsView(poller.channels));
    history.replaceState({ filter: filter.value }, '');
  });
  // A new page has none of this one's state, samples or pending calls. Some browsers would restore the fields.
  addEventListener('hashchange', () => {
    for (const dialog of document.querySelectorAll('dialog')) dialog.close();
    for (const form of document.forms) form.reset();
    document.body.hidden = true;
    location.reload();
  });
  // Once a second channel is added, the page must not seem to speak for the whole cluster.
  setInterval(async () => {
    if (!scope.caller || scope.fleet || scope.channel || poller.error) return;
    const channels = await read('/channels').catch(() => []);
    if (channels.length < 2) return;
    scope.channel = defaultChannel;
    history.replaceState(null, '', channelLink(defaultChannel));
  }, lookAgainMillis);
}
