// Draws throughput and lag since the page was opened.
import { html, svg } from './dom.js';
import { bytes, seconds } from './format.js';
import { windowMillis } from './samples.js';

const plot = { left: 58, right: 368, top: 8, bottom: 98 };
const spansMillis = [30_000, 60_000, 120_000, windowMillis];
// A longer silence is drawn as a gap, and not as a line that nobody measured.
const gapMillis = 10_000;

const charts = [
  { title: 'Throughput', format: (n) => `${bytes(n)}/s`, least: 1024, series: { stored: 'Stored', served: 'Served' } },
  { title: 'Lag in time', format: seconds, least: 1, series: { sourceLag: 'Cluster', jobLag: 'Slowest job', instanceLag: 'Slowest instance' }, optional: 'instanceLag' },
  { title: 'Lag in bytes', format: bytes, least: 1024, series: { readerLag: 'Slowest reader' } },
];

// Splits a series into its unbroken runs.
function runsOf(points, key) {
  const runs = [];
  points.forEach((point, i) => {
    if (point[key] === null) return;
    const before = points[i - 1];
    if (!before || before[key] === null || point.time - before.time > gapMillis) runs.push([]);
    runs.at(-1).push(point);
  });
  return runs;
}

function chart({ title, format, least, series, optional }, points) {
  const keys = Object.keys(series).filter((key) => key !== optional || points.some((point) => point[key] !== null));
  const latest = points.at(-1);
  const span = spansMillis.find((millis) => !latest || latest.time - points[0].time <= millis);
  const ceiling = 2 ** Math.ceil(Math.log2(Math.max(least, ...points.flatMap((point) => keys.map((key) => point[key])))));
  const x = (point) => (plot.right - ((latest.time - point.time) / span) * (plot.right - plot.left)).toFixed(1);
  const y = (value) => (plot.bottom - (value / ceiling) * (plot.bottom - plot.top)).toFixed(1);

  const grid = [0, ceiling / 2, ceiling].map((value) => [
    svg('line', { x1: plot.left, x2: plot.right, y1: y(value), y2: y(value) }),
    svg('text', { x: plot.left - 6, y: y(value), dy: 3.5, 'text-anchor': 'end' }, value ? format(value) : '0'),
  ]);
  const curves = keys.map((key, i) => svg('g', { class: `series-${i}` }, runsOf(points, key).map((run) => {
    const line = `M${run.map((point) => `${x(point)} ${y(point[key])}`).join('L')}h0`;
    return [svg('path', { class: 'area', d: `${line}V${plot.bottom}H${x(run[0])}z` }), svg('path', { class: 'curve', d: line })];
  })));
  const legend = keys.map((key, i) =>
    html('span', { class: `dot series-${i}` }, `${series[key]} `, html('b', {}, latest && latest[key] !== null ? format(latest[key]) : '–')));

  return html('figure', { class: 'card chart' }, html('h2', {}, title), html('div', { class: 'legend' }, legend),
    svg('svg', { viewBox: '0 0 370 116', 'aria-hidden': true }, grid, curves,
      svg('text', { x: plot.left, y: 113 }, `${seconds(span / 1000)} ago`),
      svg('text', { x: plot.right, y: 113, 'text-anchor': 'end' }, 'latest')));
}

export const chartsView = (points) => charts.map((each) => chart(each, points));
