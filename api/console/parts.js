// The pieces that several views share. A tone is ok, warn, bad or idle.
import { html } from './dom.js';
import { count } from './format.js';

const maxRows = 100;

export const badge = (tone, text) => html('span', { class: `badge ${tone}` }, text);
export const note = (tone, text) => text && html('p', { class: `note ${tone}` }, prose(text));
export const empty = (...text) => html('p', { class: 'empty' }, text);
export const code = (text) => html('code', {}, text);
export const small = (text) => html('small', {}, text);
export const wrap = (...text) => html('div', { class: 'wrap' }, text);

// The cluster's messages put a command between backticks.
export const prose = (text) => text.split(/`(binraft [^`]+)`/).map((part, i) => (i % 2 === 1 ? code(part) : part));

export const facts = (pairs) =>
  html('dl', { class: 'facts' }, pairs.filter(Boolean).map(([name, value]) => html('div', {}, html('dt', {}, name), html('dd', {}, value))));

// Shows the first items, so the caller puts those that matter first.
export function table(headings, items, cellsOf) {
  return [
    html('div', { class: 'scroll' }, html('table', {},
      html('thead', {}, html('tr', {}, headings.map((heading) => html('th', { scope: 'col' }, heading)))),
      html('tbody', {}, items.slice(0, maxRows).map((item) => html('tr', {}, cellsOf(item).map((cell, i) => html('td', { 'data-heading': headings[i] }, html('div', {}, cell)))))))),
    items.length > maxRows && html('p', { class: 'muted' }, `${count(items.length - maxRows)} more are not shown.`),
  ];
}
