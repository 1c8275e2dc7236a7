// Numbers and times as people read them.

const short = (n) => String(n >= 100 ? Math.round(n) : Number(n.toFixed(1)));

export const count = (n) => Math.round(n).toLocaleString('en-US');

export const plural = (n, one, many = `${one}s`) => `${count(n)} ${n === 1 ? one : many}`;

export function bytes(n) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'];
  const power = n < 1024 ? 0 : Math.min(Math.floor(Math.log2(n) / 10), units.length - 1);
  return `${short(n / 1024 ** power)} ${units[power]}`;
}

export function seconds(n) {
  if (n > 0 && n < 1) return `${Math.ceil(n * 1000)} ms`;
  if (n < 120) return `${short(n)} s`;
  if (n < 7200) return `${short(n / 60)} min`;
  return n < 172800 ? `${short(n / 3600)} h` : `${short(n / 86400)} days`;
}

// In UTC and with the zone, so that the search and the command line take it as it is.
export const moment = (time) => (time ? `${new Date(time).toISOString().slice(0, 19).replace('T', ' ')}Z` : '–');

// The events of one failover fall within a second.
export const exactMoment = (time) => new Date(time).toISOString().replace('T', ' ');

// A name that comes first, such as semi_sync or db1, keeps its case.
export const sentence = (text) => text && text.replace(/^[a-z](?=[a-z]*( |$))/, (first) => first.toUpperCase()).replace(/\.?$/, '.');

export const clip = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
