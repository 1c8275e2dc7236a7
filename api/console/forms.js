// What every form and dialog does alike.
import { find, onAction, render } from './dom.js';
import { note } from './parts.js';

// The fields as a request's body: without the empty ones, and true for a ticked box.
export function fieldsOf(form) {
  const fields = {};
  for (const input of form.querySelectorAll('input')) {
    const value = input.type === 'checkbox' ? input.checked : input.type === 'password' ? input.value : input.value.trim();
    if (value) fields[input.name] = value;
  }
  return fields;
}

export const showOutcome = (form, ...content) => render(form.querySelector('.outcome'), content);

// A reply names the API's fields, and a person sees their labels.
function inLabels(form, message) {
  let text = message.replace(/ \((--[a-z-]+(, )?)+\)/g, '');
  for (const input of form.querySelectorAll('label input')) {
    const label = `“${input.labels[0].textContent.trim().replace(/( \(|:).*/s, '')}”`;
    // A name without an underscore is also an ordinary word.
    const bare = input.name.includes('_') ? `"?\\b${input.name}\\b"?` : `(?<=with )${input.name}\\b`;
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
    attempt(form, waiting, () => work(fieldsOf(form)));
  });
}

export function openDialog(selector) {
  const form = find(`${selector} form`);
  if (!form.ariaBusy) showOutcome(form);
  find(selector).showModal();
}

export function setUpDialogs() {
  onAction('close', (button) => button.closest('dialog').close());
  // No password stays behind in a closed dialog.
  for (const dialog of document.querySelectorAll('dialog')) {
    dialog.addEventListener('close', () => dialog.open || dialog.querySelector('form').reset());
  }
}
