// The failover dialog's choice of a candidate.
import { candidatesOf, instanceLag, isFailingOver } from './cluster.js';
import { find, html, render } from './dom.js';
import { seconds, sentence } from './format.js';
import { badge, prose, small } from './parts.js';

function prospects(instance) {
  const { catch_up_seconds: catchUp, priority } = instance;
  let time = `catches up in ${seconds(catchUp)}`;
  if (catchUp === null) time = 'time to catch up unknown';
  else if (catchUp === 0) time = 'nothing to catch up';
  return `Lag ${instanceLag(instance).figure} · ${time} · priority ${priority}`;
}

const choice = (value, { disabled, checked }, ...label) =>
  html('label', { class: 'check choice', 'data-name': value },
    html('input', { type: 'radio', name: 'instance', value, disabled: disabled && '', checked: checked && '' }), html('span', {}, label));

export class CandidateChoice {
  // The list is fixed while the dialog is open, so that no row moves under the operator's hand. Its figures stay live.
  #names = [];
  #first = '';

  constructor(form) {
    this.form = form;
    form.addEventListener('input', () => this.#showAddress());
  }

  // Lists the best first and chooses it.
  reset(state) {
    const ranked = candidatesOf(state);
    this.#names = [...ranked, ...state.instances.filter((each) => each.role !== 'source' && !ranked.includes(each))].map(({ name }) => name);
    this.#first = ranked[0]?.name ?? '';
    render(find('#candidates'));
    this.update(state);
  }

  update(state) {
    // A running failover takes its candidate out of the ranking.
    if (isFailingOver(state) && this.form.ariaBusy) return;
    const chosen = this.#chosen() ?? this.#first;
    const listed = this.#names.map((name) => state.instances.find((each) => each.name === name)).filter(Boolean);
    render(find('#candidates'), listed.length > 0 && [
      html('legend', {}, 'Candidate'),
      listed.map((instance) => {
        const { name, candidate_rank: rank } = instance;
        return choice(name, { disabled: rank === 0 && name !== chosen, checked: name === chosen },
          html('b', {}, name), ` ${instance.mysql_addr} `, rank === 1 && badge('ok', 'best'),
          small(rank > 0 ? prospects(instance) : prose(sentence(`No candidate: ${instance.not_candidate_reason}`))));
      }),
      choice('', { checked: chosen === '' }, 'Another server, by its address'),
    ]);
    this.#showAddress();
  }

  #chosen() {
    return this.form.querySelector('[name=instance]:checked')?.value;
  }

  #showAddress() {
    const address = this.form.elements.mysql_addr;
    address.disabled = address.labels[0].hidden = Boolean(this.#chosen());
  }
}
