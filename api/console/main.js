// Starts the console, and puts each view in its place.
import { removedStatus, token } from './api.js';
import { chartsView } from './charts.js';
import { find, html, onAction, render } from './dom.js';
import { errantView, setUpErrant } from './errant.js';
import { eventsView } from './events.js';
import { failoverView, setUpFailover } from './failover.js';
import { seconds } from './format.js';
import { onSubmit, setUpDialogs, showOutcome } from './forms.js';
import { historyView } from './history.js';
import { instancesView, setUpInstances } from './instances.js';
import { jobsView, setUpJobs } from './jobs.js';
import { membersView, setUpMembers } from './members.js';
import { note } from './parts.js';
import { policyView, setUpPolicy } from './policy.js';
import { Poller } from './poll.js';
import { portsView, setUpPorts } from './ports.js';
import { readersView } from './readers.js';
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
const isRemoved = () => poller.error?.status === removedStatus;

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
  const { state, stale, updatedAt } = poller;
  const verdict = judge(poller);
  render(find('#verdict'), verdictView(verdict));
  document.title = `${verdict[1]} · binraft`;
  document.body.classList.toggle('stale', stale);
  find('#open-failover').disabled = stale || !state.syncer.mysql_addr;
  const age = stale ? `stale for ${seconds(Math.round((Date.now() - updatedAt) / 1000))}` : 'live';
  render(find('#freshness'), state && !isRemoved() && html('span', { class: `dot ${stale ? 'bad' : 'ok'}` }, `${state.overview.member}, ${age}${state.overview.read_only ? ', read-only' : ''}`));
}

function showRound() {
  const locked = poller.error?.status === 401;
  signIn.hidden = !locked;
  find('main').hidden = locked;
  find('#sign-out').hidden = locked || !token.get();
  if (locked) return askForToken();
  showVerdict();
  for (const panel of document.querySelectorAll('.live')) panel.hidden = !poller.state || isRemoved();
  find('#search').hidden = isRemoved();
  if (!poller.state) return;
  document.body.classList.toggle('read-only', poller.state.overview.read_only);
  updateFailoverDialog(poller.state);
  for (const [place, view] of Object.entries(views)) render(find(place), view(poller.state));
  render(find('#charts'), chartsView(poller.samples.points));
}

onSubmit(signIn, '', (fields) => {
  token.set(fields.token.trim());
  signIn.reset();
  poller.refresh();
});
onAction('sign-out', () => {
  token.forget();
  location.reload();
});
// The drawing has another layout in a narrow window.
addEventListener('resize', () => poller.state && render(find('#topology'), topologyView(poller.state)));
setUpDialogs();
setUpMembers(poller);
setUpJobs(poller);
setUpInstances(poller);
setUpErrant(poller);
setUpPolicy(poller);
setUpPorts(poller);
setUpSearch();
// A round that hangs must not leave old figures looking live.
setInterval(() => find('main').hidden || showVerdict(), 1000);
poller.run(showRound);
