// What every form and dialog does alike.
import { find, onAction, render } from './dom.js';
import { note } from './parts.js';

function valueOf(input) {
  if (input.type === 'checkbox') return input.checked;
  if (input.type === 'number') return input.valueAsNumber;
  return input.type === 'password' ? input.value : input.value.trim();
}

const bodyOf = (form, isWanted) => Object.fromEntries([...form.querySelectorAll('input:enabled')]
  .filter((input) => (input.type !== 'radio' || input.checked) && isWanted(input)).map((input) => [input.name, valueOf(input)]));

// The fields as a request's body: without the empty ones, and true for a ticked box.
export const fieldsOf = (form) => bodyOf(form, (input) => valueOf(input) || valueOf(input) === 0);

// Only the fields that were edited, so that a request does not undo what someone else has changed meanwhile.
export const changedFields = (form) => bodyOf(form, (input) => input.checked !== input.defaultChecked || input.value !== input.defaultValue);

export const showOutcome = (form, ...content) => render(form.querySelector('.outcome'), content);

// A reply names the API's fields, and a person sees their labels.
function inLabels(form, message) {
  let text = message.replace(/ \((--[a-z-]+(, )?)+\)/g, '');
  for (const input of form.querySelectorAll('label input')) {
    const title = input.type === 'radio' ? input.closest('fieldset').querySelector('legend') : input.labels[0];
    const label = `“${title.textContent.trim().replace(/( \(|:|\n).*/s, '')}”`;
    // A name without an underscore is also an ordinary word.
    const bare = input.name.includes('_') ? `"?\\b${input.name}\\b"?` : `(?<=with )${input.name}\\b|^${input.name}(?=:| must)`;
    text = text.replace(new RegExp(`field "${input.name}"|${bare}`, 'g'), label);
  }
  return text;
}

// Runs one piece of work at a time for a form, and shows what it returns or throws.
export async function attempt(form, waiting, work) {
  if (form.ariaBusy) return;
  form.ariaBusy = 'true';
  showOutcome(form, note('idle', waiting));
  try {
    showOutcome(form, await work());
  } catch (error) {
    showOutcome(form, note('bad', inLabels(form, error.message)));
  } finally {
    form.ariaBusy = null;
  }
}

export function onSubmit(form, waiting, work) {
  form.addEventListener('submit', (event) => {
    event.preventDefault();
    attempt(form, waiting, () => work(fieldsOf(form), form));
  });
}

// Has a dialog's form make a change, and closes it if that succeeds.
export function submitChange(poller, selector, waiting, work) {
  onSubmit(find(`${selector} form`), waiting, async (fields, form) => {
    await work(fields, form);
    find(selector).close();
    poller.refresh();
  });
}

export function openDialog(selector) {
  const form = find(`${selector} form`);
  if (!form.ariaBusy) showOutcome(form);
  find(selector).showModal();
}

// Opens a dialog with the values that its fields begin with. The subject, which it acts on, goes into the form's dataset.
export function openDialogFor(selector, { title, consequence, values = {}, subject }) {
  const form = find(`${selector} form`);
  // A pending request keeps the dialog, which its answer will close.
  if (!form.ariaBusy) {
    Object.assign(form.dataset, subject);
    if (title) render(form.querySelector('h2'), title);
    if (consequence) render(form.querySelector('.consequence'), consequence);
    for (const input of [...form.querySelectorAll('input')].filter(({ name }) => name in values)) {
      const value = values[input.name];
      if (input.type === 'checkbox') input.defaultChecked = value;
      else if (input.type === 'radio') input.defaultChecked = input.value === value;
      else input.defaultValue = value;
    }
    form.reset();
  }
  openDialog(selector);
}

export function setUpDialogs() {
  onAction('close', (button) => button.closest('dialog').close());
  // No password stays behind in a closed dialog.
  for (const dialog of document.querySelectorAll('dialog')) {
    dialog.addEventListener('close', () => dialog.open || dialog.querySelector('form').reset());
  }
}
