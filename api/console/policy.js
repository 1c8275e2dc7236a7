// Shows and changes the failover policy.
import { put } from './api.js';
import { candidatesOf, isFailingOver } from './cluster.js';
import { html, onAction } from './dom.js';
import { sentence } from './format.js';
import { changedFields, openDialogFor, submitChange } from './forms.js';
import { badge, facts, note } from './parts.js';

// Returns a tone, a word and what it means for a source that died now.
export function readiness(state) {
  const { policy, errors } = state;
  if (errors.policy) return ['idle', 'Unknown', 'The policy cannot be read.'];
  if (!policy.auto) return ['idle', 'Off', 'Nothing replaces a dead source until you fail over.'];
  if (isFailingOver(state)) return ['warn', 'Under way', 'The source is being replaced.'];
  if (!policy.ready) return ['warn', 'Not ready', 'A dead source would not be replaced.'];
  return ['ok', 'Ready', `${candidatesOf(state)[0]?.name ?? 'A replica'} would replace a dead source.`];
}

export function policyView(state) {
  const { policy, instances, errors } = state;
  if (!policy || (instances.length === 0 && !policy.auto && !policy.admin_user)) return null;
  const [tone, word, meaning] = readiness(state);
  return html('div', { class: 'card' },
    html('header', {}, html('h2', {}, 'Failover policy ', badge(tone, word)), html('button', { 'data-action': 'open-policy' }, 'Edit policy…')),
    errors.policy
      ? note('bad', `This panel is stale: ${errors.policy}`)
      : note(tone, word === 'Not ready' ? `${meaning} ${sentence(policy.ready_reason)}` : meaning),
    facts([
      ['Admin user', policy.admin_user || 'the syncer’s'], ['Detect after', policy.detect_after], ['Cooldown', policy.cooldown],
      ['Lag limit', policy.max_lag], ['Rebuild', policy.rebuild],
    ]));
}

export function setUpPolicy(poller) {
  onAction('open-policy', () => openDialogFor('#edit-policy', { values: poller.state.policy }));
  submitChange(poller, '#edit-policy', 'Checking the instances…', ({ admin_user: user = '' }, form) => {
    const request = changedFields(form);
    return put('failover/policy', request.admin_password ? { ...request, admin_user: user } : request);
  });
}
