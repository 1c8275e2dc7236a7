// Builds and updates elements. A string becomes a text node and is never parsed.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== undefined) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

// Leaving out false, null and '' lets a view write `condition && element`.
const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

export const find = (selector) => document.querySelector(selector);

// Changes only what differs, so that focus, selection, scrolling and open details outlast a refresh.
export function render(container, ...children) {
  patchChildren(container, html('div', {}, children));
}

function patchChildren(shown, wanted) {
  const children = [...wanted.childNodes];
  children.forEach((child, i) => (shown.childNodes[i] ? patch(shown.childNodes[i], child) : shown.append(child)));
  while (shown.childNodes.length > children.length) shown.lastChild.remove();
}

function patch(shown, wanted) {
  // A focused button must not come to mean another action, or one on something else.
  if (shown.nodeName !== wanted.nodeName || ['action', 'name', 'file'].some((key) => shown.dataset?.[key] !== wanted.dataset?.[key])) {
    shown.replaceWith(wanted);
  } else if (shown.nodeType === Node.TEXT_NODE) {
    if (shown.data !== wanted.data) shown.data = wanted.data;
  } else {
    for (const name of shown.getAttributeNames()) {
      if (name !== 'open' && !wanted.hasAttribute(name)) shown.removeAttribute(name);
    }
    for (const { name, value } of wanted.attributes) {
      if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
    }
    patchChildren(shown, wanted);
  }
}

// Handles the clicks on every button, present or future, with that data-action.
export function onAction(action, handle) {
  document.addEventListener('click', (event) => {
    const button = event.target.closest(`[data-action="${action}"]`);
    if (button) handle(button);
  });
}
