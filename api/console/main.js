// Starts the console, and puts each view in its place.
import { token } from './api.js';
import { channelsView, setUpChannels } from './channels.js';
import { chartsView } from './charts.js';
import { find, html, onAction, render } from './dom.js';
import { errantView, setUpErrant } from './errant.js';
import { eventsView } from './events.js';
import { failoverView, setUpFailover } from './failover.js';
import { clip, seconds } from './format.js';
import { onSubmit, setUpDialogs, showOutcome } from './forms.js';
import { historyView } from './history.js';
import { instancesView, setUpInstances } from './instances.js';
import { jobsView, setUpJobs } from './jobs.js';
import { membersView, setUpMembers } from './members.js';
import { note } from './parts.js';
import { policyView, setUpPolicy } from './policy.js';
import { Poller } from './poll.js';
import { portsView, setUpPorts } from './ports.js';
import { readersView, setUpReaders } from './readers.js';
import { mayChangeMembers, scope } from './scope.js';
import { setUpSearch } from './search.js';
import { tilesView } from './tiles.js';
import { topologyView } from './topology.js';
import { judge, verdictView } from './verdict.js';

const views = {
  '#failover-status': failoverView, '#tiles': tilesView, '#topology': topologyView, '#jobs': jobsView,
  '#instances': instancesView, '#errant': errantView, '#policy': policyView, '#ports': portsView, '#events': eventsView,
  '#members': membersView, '#readers': readersView, '#history': historyView,
};
const poller = new Poller();
const updateFailoverDialog = setUpFailover(poller);
const signIn = find('#sign-in');
const channelName = () => clip(scope.channel, 64);

function askForToken() {
  showOutcome(signIn, token.get() && note('bad', 'This member does not accept that token.'));
  token.forget();
  for (const dialog of document.querySelectorAll('dialog')) dialog.close();
  document.title = 'binraft';
  find('#open-failover').disabled = true;
  render(find('#freshness'));
  signIn.elements.token.focus();
}

function showVerdict() {
  const { state, channels, stale, ended, updatedAt } = poller;
  const verdict = judge(poller);
  render(find('#verdict'), verdictView(verdict));
  document.title = [channelName(), verdict[1], 'binraft'].filter(Boolean).join(' · ');
  document.body.classList.toggle('stale', stale);
  find('#open-failover').disabled = stale || !state?.syncer.mysql_addr;
  const age = stale ? `stale for ${seconds(Math.round((Date.now() - updatedAt) / 1000))}` : 'live';
  const words = [state?.overview.member, age, state?.overview.read_only && 'read-only'].filter(Boolean);
  render(find('#freshness'), (state || channels) && !ended && html('span', { class: `dot ${stale ? 'bad' : 'ok'}` }, words.join(', ')));
}

function showRound() {
  const locked = poller.error?.status === 401;
  signIn.hidden = !locked;
  find('main').hidden = locked;
  find('#sign-out').hidden = locked || !token.get();
  render(find('h1'), 'binraft', scope.channel && ` / ${channelName()}`);
  find('#all-channels').hidden = locked || !scope.channel || Boolean(scope.caller?.channel);
  find('#open-failover').hidden = scope.fleet || poller.absent;
  if (locked) return askForToken();
  showVerdict();
  for (const panel of document.querySelectorAll('.live')) panel.hidden = !poller.state || poller.ended;
  find('#search').hidden = !scope.known || scope.fleet || poller.ended;
  find('#fleet').hidden = !poller.channels || poller.ended;
  find('[data-action=open-add-member]').hidden = !mayChangeMembers();
  if (poller.channels) render(find('#channels'), channelsView(poller.channels));
  if (!poller.state) return;
  document.body.classList.toggle('read-only', poller.state.overview.read_only);
  updateFailoverDialog(poller.state);
  for (const [place, view] of Object.entries(views)) render(find(place), view(poller.state));
  render(find('#charts'), chartsView(poller.samples.points));
}

onSubmit(signIn, '', (fields) => {
  token.set(fields.token.trim());
  signIn.reset();
  // The new token may have another role, or another channel.
  if (scope.known) location.reload();
  else poller.refresh();
});
onAction('sign-out', () => {
  token.forget();
  location.reload();
});
// The drawing has another layout in a narrow window.
addEventListener('resize', () => poller.state && render(find('#topology'), topologyView(poller.state)));
setUpDialogs();
setUpChannels(poller);
setUpMembers(poller);
setUpReaders(poller);
setUpJobs(poller);
setUpInstances(poller);
setUpErrant(poller);
setUpPolicy(poller);
setUpPorts(poller);
setUpSearch();
// A round that hangs must not leave old figures looking live.
setInterval(() => find('main').hidden || showVerdict(), 1000);
poller.run(showRound);
