// Draws the report from the JSON in #run. Text from the run goes only into text nodes.
// @ts-check
'use strict';

/** @typedef {[x: number, y: number, width: number, height: number, mark: number]} Box */
/** @typedef {{ip: string, tor: string, host: string, id: string, name: string, port: string, box: Box, missed: number}} Device */
/** @typedef {(device: number, column: number) => number} Matrix A value, NaN when unknown. */
/** @typedef {{name: string, values: number[]}} Curve */
/** @typedef {Node|string} Child */

const HEALTHY = 0, CLEARED = 1, UNMEASURED = 2, FAULTY = 3;
const HEAT_ROWS = 24, OVERVIEW_ROWS = 96, TABLE_ROWS = 15;
const CURVE_COLOURS = ['#1259a5', '#e07b00', '#2c8a3c', '#8a4fc0'];
const RAMP = [[236, 242, 247], [253, 212, 120], [236, 112, 40], [140, 10, 30]];
const UNKNOWN_COLOUR = [140, 148, 158];

/** @type {(id: string) => any} */
const byId = (id) => document.getElementById(id);
const run = JSON.parse(byId('run').textContent);
/** @type {Device[]} */
const devices = run.devices.map((/** @type {any[]} */ [ip, tor, host, id, name, port, box, missed]) =>
  ({ip, tor, host, id, name, port, box, missed}));
/** @type {{metrics: Record<string, Matrix>, counters: Matrix[], order: number[], page: number, chosen: number, low: number, high: number}} */
const view = {metrics: {}, counters: [], order: [], page: 0, chosen: -1, low: 0, high: 1};

/** @type {(tag: string, className?: string, ...children: Child[]) => any} */
function html(tag, className = '', ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

/** @type {(tag: string, attributes: Record<string, string|number>, ...children: Child[]) => SVGElement} */
function svg(tag, attributes, ...children) {
  const element = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const name in attributes) element.setAttribute(name, String(attributes[name]));
  element.append(...children);
  return element;
}

/** @type {(value: number) => string} */
const figure = (value) => Number.isFinite(value) ? Number(value.toPrecision(3)).toLocaleString('en', {maximumFractionDigits: 3}) : 'unknown';
/** @type {(count: number, noun: string) => string} */
const counted = (count, noun) => `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;
/** @type {(seconds: number) => string} */
const clock = (seconds) => new Date(seconds * 1000).toLocaleString('sv');
/** @type {(device: Device) => string} */
const linkName = (device) => `${device.ip || `${device.host} device ${device.id}`} → ${device.tor || 'unknown ToR'}`;
/** @type {(device: Device) => string} */
const linkPlace = (device) => `host ${device.host} device ${device.id}` + (device.name || device.port ? `; switch ${device.name} port ${device.port}` : '');
/** @type {(matrix: Matrix, device: number, count?: number) => number[]} */
const rowOf = (matrix, device, count = run.count) => Array.from({length: count}, (_, column) => matrix(device, column));

/** The inverse of matrix() in report_page.c. @type {(packed: string) => Promise<(count: number) => Matrix>} */
async function unpack(packed) {
  const text = atob(packed);
  const compressed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) compressed[i] = text.charCodeAt(i);
  const stream = new Blob([compressed]).stream().pipeThrough(new DecompressionStream('deflate'));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const cells = bytes.length / 2;
  const values = Float32Array.from({length: 65536}, (_, code) => code === 32768 ? NaN : Math.sinh((code << 16 >> 16) / 1000));
  return (count) => (device, column) => values[bytes[cells + device * count + column] << 8 | bytes[device * count + column]];
}

/** @type {(device: number, label: string, scroll?: boolean) => HTMLElement} */
function pickButton(device, label, scroll = true) {
  const button = html('button', 'pick', label);
  button.onclick = () => choose(device, scroll);
  return button;
}

/** A table that shows its first rows, and more on request. @type {(heads: string[], items: any[], cells: (item: any) => Child[]) => HTMLElement} */
function table(heads, items, cells) {
  const body = html('tbody');
  const more = html('button');
  /** @type {(count: number) => void} */
  const extend = (count) => {
    for (const item of items.slice(body.rows.length, body.rows.length + count))
      body.append(html('tr', '', ...cells(item).map((cell) => html('td', '', cell))));
    more.hidden = body.rows.length === items.length;
    more.textContent = `Show more (${items.length - body.rows.length} left)`;
  };
  more.onclick = () => extend(10 * TABLE_ROWS);
  extend(TABLE_ROWS);
  return html('div', '', html('table', '', html('thead', '', html('tr', '', ...heads.map((head) => html('th', '', head)))), body), html('p', '', more));
}

/** @type {(range: number) => number} */
function tickStep(range) {
  const power = 10 ** Math.floor(Math.log10(range / 5));
  return power * ([1, 2, 5].find((times) => times * power >= range / 5) ?? 10);
}

/** @type {(title: string, curves: Curve[], options?: {top?: number, first?: number, axis?: string}) => HTMLElement} */
function chart(title, curves, {top = 1, first = run.first, axis = 'Turn'} = {}) {
  const [left, right, upper, lower] = [52, 388, 10, 150];
  const known = curves.flatMap((curve) => curve.values).filter(Number.isFinite);
  const count = curves[0].values.length;
  const low = Math.min(0, ...known), high = Math.max(top, ...known) * 1.04, step = tickStep(high - low);
  /** @type {(column: number) => number} */
  const x = (column) => left + (right - left) * (column + 0.5) / count;
  /** @type {(value: number) => number} */
  const y = (value) => lower - (lower - upper) * (value - low) / (high - low);
  const picture = svg('svg', {viewBox: '0 0 400 186', role: 'img', 'aria-label': title});
  for (let tick = Math.ceil(low / step); tick * step <= high; tick++) {
    const at = y(tick * step);
    picture.append(svg('line', {class: 'grid', x1: left, x2: right, y1: at, y2: at}),
      svg('text', {x: left - 6, y: at + 4, 'text-anchor': 'end'}, (tick * step + 0).toLocaleString('en', {notation: 'compact', maximumSignificantDigits: 3})));
  }
  const every = Math.max(1, tickStep(count + 1));
  for (let column = 0; column < count; column++)
    if ((first + column) % every === 0) picture.append(svg('text', {x: x(column), y: lower + 15, 'text-anchor': 'middle'}, String(first + column)));
  picture.append(svg('text', {x: (left + right) / 2, y: lower + 31, 'text-anchor': 'middle'}, axis));
  const legend = html('p', 'note');
  curves.forEach(({name, values}, index) => {
    const d = values.map((value, column) => !Number.isFinite(value) ? '' :
      `${Number.isFinite(values[column - 1]) ? 'L' : 'M'}${x(column).toFixed(1)} ${y(value).toFixed(1)}h0`).join('');
    picture.append(svg('path', {class: 'curve', stroke: CURVE_COLOURS[index], d}));
    const key = html('span', 'key');
    key.style.background = CURVE_COLOURS[index];
    legend.append(key, name);
  });
  if (known.length === 0) picture.append(svg('text', {x: (left + right) / 2, y: 76, 'text-anchor': 'middle'}, 'no values'));
  return html('div', '', html('h3', '', title), picture, legend);
}

function showSummary() {
  const {faulty, unmeasured, cleared} = run.incidents;
  const problem = run.fromWarnings ? `${counted(faulty, 'link warning')}` : `${counted(faulty, 'open fault')}`;
  const undecided = run.verdict.startsWith('UNDECIDED');
  const title = (faulty ? problem : run.gaps.alerts || run.verdict.startsWith('BAD') ? 'Open faults unknown' : undecided ? 'Undecided' : run.count ? 'No open fault' : 'No finished turn') +
    (unmeasured ? `, ${counted(unmeasured, 'place')} unmeasured` : '') + (cleared ? `, ${cleared} cleared` : '');
  byId('verdict').textContent = title;
  byId('verdict').className = faulty ? 'bad' : '';
  document.title = `${title} – ${run.name}`;
  const times = run.coverage?.time.filter(Number.isFinite) ?? [];
  byId('summary').textContent = `Run ${run.name}: ${counted(devices.length, 'device')} on ${counted(new Set(devices.map((device) => device.host)).size, 'host')}.` +
    (run.count ? ` Charts show turns ${run.first} to ${run.first + run.count - 1}` + (times.length ? `, ${clock(times[0])} to ${clock(times.at(-1))} in your time zone.` : '.') : '') +
    ` hcomm-monitor ${run.version}.`;
  byId('summary').after(html('p', undecided ? 'suspect' : 'note', run.verdict || 'This run holds no verdict; replay it for one.'));
  byId('summary').after(...run.gaps.notes.map((/** @type {string} */ note) => html('p', 'suspect', `Incomplete run: ${note}.`)));
}

/** @type {(incident: any) => HTMLElement} */
function incidentPlace(incident) {
  const cell = html('div');
  if (incident.place) cell.append(html('div', '', html('b', '', `${incident.layer} ${incident.place}`), incident.ambiguous ? ' (not certain)' : ''));
  else if (incident.ambiguous) cell.append(html('div', 'note', 'The probes cannot tell these apart:'));
  const listed = incident.suspects.slice(0, incident.place ? 2 : undefined);
  for (const {device, from, to, name, port} of listed) {
    const where = device !== null ? linkPlace(devices[device]) : `${name} ${port}`.trim();
    cell.append(html('div', '', device !== null ? pickButton(device, linkName(devices[device])) : `${from} → ${to}`, ' ', html('span', 'note', html('bdi', '', where))));
  }
  if (incident.suspectCount > listed.length) cell.append(html('div', 'note', `and ${counted(incident.suspectCount - listed.length, 'more link')}`));
  return cell;
}

/** @type {(incident: any) => string} */
function incidentEvidence({kind, loss, delay, baseline, paths, tailOnly, congested, cause}) {
  if (run.fromWarnings) return `${counted(paths, 'line')} in bad_link.txt`;
  return [loss > 0 && `${figure(loss * 100)}% lost`, delay > 0 && `+${figure(delay)} µs` + (baseline ? ` on ${figure(baseline)} µs` : ''),
    tailOnly && 'tail only', paths > 0 && kind !== 'unmeasured' && counted(paths, 'path'), congested && 'PFC or CNP rising', cause].filter(Boolean).join(', ');
}

function showIncidents() {
  const {list, faulty, unmeasured, cleared} = run.incidents;
  /** @type {(moment: number[]|null) => Child} */
  const when = (moment) => moment && !run.fromWarnings ? html('span', 'tight', `turn ${moment[0]}`, html('div', 'note', clock(moment[1]))) : '–';
  /** @type {Record<string, string>} */
  const layers = {l1: 'access link', fabric: 'fabric link'};
  const parts = [list.length === 0 ? html('p', '', 'None.') :
    table(['#', 'State', 'Kind', 'Where', 'Evidence', 'Raised', 'Cleared'], list, (incident) => {
      const mark = incident.cleared ? CLEARED : incident.kind === 'unmeasured' ? UNMEASURED : FAULTY;
      return [String(incident.id), html('span', 'tight', html('span', `key m${mark}`), run.fromWarnings ? 'warned' : incident.cleared ? 'cleared' : 'open'),
        html('span', 'tight', incident.kind, html('div', 'note', layers[incident.layer] ?? incident.layer)),
        incidentPlace(incident), incidentEvidence(incident), when(incident.raised), when(incident.cleared)];
    })];
  if (faulty + unmeasured + cleared > list.length) parts.push(html('p', 'note', `The other ${faulty + unmeasured + cleared - list.length} are in alerts.jsonl.`));
  if (run.fromWarnings) parts.push(html('p', 'note', 'This run has no alerts.jsonl. Its bad_link.txt does not say when a warning began, or whether it ended.'));
  byId('incident-list').append(...parts);
}

/** @type {(box: Box, className: string, margin?: number) => SVGElement} */
const rectangle = ([x, y, width, height], className, margin = 0) =>
  svg('rect', {class: className, x: x - margin, y: y - margin, width: width + 2 * margin, height: height + 2 * margin});

function showTopology() {
  const {width, height, tree, linksOmitted, switches, lines} = run.layout;
  const picture = svg('svg', {viewBox: `0 0 ${width} ${height}`, role: 'img', 'aria-label': 'Topology'});
  const marked = svg('g', {});
  for (const [x1, y1, x2, y2, mark, device, from, to] of lines) {
    const line = svg('line', {class: `wire m${mark}`, x1, y1, x2, y2}, ...(device === null ? [svg('title', {}, `${from} → ${to}`)] : []));
    if (device !== null) line.dataset.device = device;
    (mark === HEALTHY ? picture : marked).append(line);
  }
  for (const [box, name, address, isTile] of switches) {
    const shape = rectangle(box, `switch m${box[4]}`);
    shape.append(svg('title', {}, name === address ? name : `${name} (${address})`));
    picture.append(shape);
    const size = isTile || box[2] < 100 ? 9 : 12, room = Math.floor(box[2] / (size * 0.58)), letters = [...name];
    if (box[2] >= 30) picture.append(svg('text', {x: box[0] + box[2] / 2, y: box[1] + (isTile ? 11 : box[3] / 2 + 4), 'text-anchor': 'middle', style: `font-size:${size}px`},
      letters.length > room ? `${letters.slice(0, room - 1).join('')}…` : name));
  }
  devices.forEach(({box, ip}, index) => {
    if (box[2] === 0) return;
    const cell = rectangle(box, `device m${box[4]}`);
    cell.dataset.device = String(index);
    picture.append(cell);
    if (tree) picture.append(svg('text', {transform: `translate(${box[0] + box[2] / 2 + 4} ${box[1] + box[3] + 4}) rotate(-90)`, 'text-anchor': 'end'}, ip));
    else if (box[4] === FAULTY) marked.append(rectangle(box, 'ring', 3));
  });
  picture.append(marked, svg('g', {id: 'chosen-ring'}));
  picture.onclick = (/** @type {any} */ {target}) => target.dataset.device && choose(Number(target.dataset.device), true);
  picture.onmouseover = (/** @type {any} */ {target}) => {
    const device = devices[target.dataset.device];
    if (device && !target.firstChild) target.append(svg('title', {}, `${linkName(device)}\n${linkPlace(device)}`));
  };
  byId('topology-picture').append(picture);
  byId('topology-note').textContent = `${tree ? '' : 'Each cell is a device’s link to its ToR. '}Select a device to see its link.${linksOmitted ? ' Healthy fabric links are not drawn.' : ''}`;
}

/** Paints values from view.low to view.high, on a logarithmic scale. @type {(canvas: HTMLCanvasElement, rows: number[][]) => HTMLCanvasElement} */
function paint(canvas, rows) {
  if (!rows[0]?.length) return canvas;
  const image = new ImageData(canvas.width = rows[0].length, canvas.height = rows.length);
  rows.flat().forEach((value, cell) => {
    const share = Math.min(1, Math.log(Math.max(value, view.low) / view.low) / Math.log(view.high / view.low)) * (RAMP.length - 1);
    const stop = Math.min(Math.floor(share), RAMP.length - 2);
    const colour = Number.isNaN(value) ? UNKNOWN_COLOUR : RAMP[stop].map((part, i) => part + (RAMP[stop + 1][i] - part) * (share - stop));
    image.data.set([...colour, 255], 4 * cell);
  });
  canvas.getContext('2d')?.putImageData(image, 0, 0);
  return canvas;
}

/** @type {(matrix: Matrix, device: number) => number} */
function meanOf(matrix, device) {
  let sum = 0, known = 0;
  for (let column = 0; column < run.count; column++) {
    const value = matrix(device, column);
    if (!Number.isNaN(value)) {
      sum += value;
      known++;
    }
  }
  return sum / known;
}

/** @type {(page: number) => void} */
function showHeatPage(page) {
  view.page = page;
  const matrix = view.metrics[byId('metric').value];
  const unit = byId('metric').value === 'loss' ? '%' : ' µs';
  const start = view.page * HEAT_ROWS, shown = view.order.slice(start, start + HEAT_ROWS);
  byId('heat-rows').replaceChildren(...shown.map((index) => {
    const device = devices[index], values = rowOf(matrix, index), canvas = paint(html('canvas'), [values]);
    canvas.onclick = () => choose(index, false);
    canvas.onmousemove = ({offsetX}) => {
      const column = Math.floor(offsetX / canvas.clientWidth * run.count);
      canvas.title = `turn ${run.first + column}: ${figure(values[column])}${Number.isFinite(values[column]) ? unit : ''}`;
    };
    const label = pickButton(index, linkName(device), false);
    label.prepend(html('span', `key m${device.box[4]}`));
    label.title = linkPlace(device);
    const row = html('div', index === view.chosen ? 'heat-row chosen' : 'heat-row', label, canvas);
    row.dataset.device = index;
    return row;
  }));
  byId('page').textContent = shown.length ? `${start + 1} to ${start + shown.length} of ${counted(view.order.length, 'link')}` : 'No link matches.';
  byId('previous').disabled = view.page === 0;
  byId('next').disabled = start + HEAT_ROWS >= view.order.length;
}

/** @type {(matrix: Matrix, links: number[]) => void} */
function showOverview(matrix, links) {
  byId('overview-frame').hidden = links.length <= HEAT_ROWS;
  if (links.length <= HEAT_ROWS) return;
  const perRow = Math.ceil(links.length / OVERVIEW_ROWS);
  const bands = Array.from({length: Math.ceil(links.length / perRow)}, (_, row) => links.slice(row * perRow, (row + 1) * perRow));
  /** @type {(band: number[], column: number) => number} */
  const worstOf = (band, column) => band.reduce((worst, device) => matrix(device, column) > matrix(worst, column) || Number.isNaN(matrix(worst, column)) ? device : worst);
  const canvas = paint(byId('overview'), bands.map((band) => Array.from({length: run.count}, (_, column) => matrix(worstOf(band, column), column))));
  canvas.onclick = ({offsetX, offsetY}) => {
    const band = bands[Math.floor(offsetY / canvas.clientHeight * bands.length)];
    if (band) choose(worstOf(band, Math.floor(offsetX / canvas.clientWidth * run.count)), true);
  };
  byId('overview-note').textContent = `All ${counted(links.length, 'link')} in device order${perRow > 1 ? `; a row shows the worst of ${perRow}` : ''}. Select a spot to see its link.`;
}

function showHeat() {
  const isLoss = byId('metric').value === 'loss';
  const matrix = view.metrics[byId('metric').value];
  const means = devices.map((_, index) => meanOf(matrix, index));
  const known = Float64Array.from(means.filter(Number.isFinite)).sort();
  view.low = isLoss ? 0.1 : Math.max(known[known.length >> 1] ?? 1, 0.1);
  view.high = isLoss ? 100 : 8 * view.low;
  const ramp = paint(html('canvas', 'ramp'), [Array.from({length: 64}, (_, i) => view.low * (view.high / view.low) ** (i / 63))]);
  const unknown = html('span', 'key');
  unknown.style.background = `rgb(${UNKNOWN_COLOUR})`;
  byId('scale').replaceChildren(isLoss ? '0.1%' : `${figure(view.low)} µs (median)`, ramp, isLoss ? '100%' : `${figure(view.high)} µs or more`, unknown, 'no value');

  const wanted = byId('filter').value.trim().toLowerCase();
  view.order = [...devices.keys()].filter((index) => !wanted || `${linkName(devices[index])} ${linkPlace(devices[index])}`.toLowerCase().includes(wanted));
  showOverview(matrix, [...view.order]);
  /** @type {(index: number) => number} */
  const faulty = (index) => Number(devices[index].box[4] === FAULTY);
  if (byId('order').value === 'worst') view.order.sort((a, b) => faulty(b) - faulty(a) || (means[b] || 0) - (means[a] || 0));
  showHeatPage(0);
}

/** @type {(index: number, scroll: boolean) => void} */
function choose(index, scroll) {
  const device = devices[index], {first, count, byTurn} = run.counters;
  view.chosen = index;
  byId('link-title').textContent = `Link ${linkName(device)}`;
  byId('link-note').textContent = linkPlace(device);
  /** @type {(title: string, matrix: Matrix, unit: string) => HTMLElement} */
  const metricChart = (title, matrix, unit) => {
    const mean = meanOf(matrix, index), values = rowOf(matrix, index);
    return chart(title, [{name: Number.isNaN(mean) ? 'not solved' : `mean ${figure(mean)}${unit}, most ${figure(Math.max(...values.filter(Number.isFinite)))}${unit}`, values}]);
  };
  byId('link-charts').replaceChildren(metricChart('Share of the P99 round trip (µs)', view.metrics.latency, ' µs'), metricChart('Loss (%)', view.metrics.loss, '%'),
    count === 0 ? html('p', 'note', 'No PFC or CNP counters were read in these turns.') :
      chart(`PFC and CNP (packets a ${byTurn ? 'turn' : 'reading'})`, ['PFC sent', 'PFC received', 'CNP sent', 'CNP received'].map((name, kind) =>
        ({name, values: rowOf(view.counters[kind], index, count).map(Math.round)})), {top: 5, first, axis: byTurn ? 'Turn' : 'Reading'}));
  byId('chosen-ring').replaceChildren(...(device.box[2] ? [rectangle(device.box, 'ring chosen', 5)] : []));
  for (const row of byId('heat-rows').children) row.classList.toggle('chosen', Number(row.dataset.device) === index);
  if (scroll) byId('link').scrollIntoView({block: 'center'});
}

function showPaths() {
  const suspects = new Set(run.layout.lines.filter((/** @type {any[]} */ line) => line[4] === FAULTY).map((/** @type {any[]} */ line) => line[7]));
  for (const device of devices) if (device.box[4] === FAULTY) suspects.add(device.ip);
  suspects.delete('');
  /** @type {(word: string, from: number, hops: string[]) => Child} */
  const route = (word, from, hops) => html('div', '', html('span', 'note', `${word} `),
    ...[devices[from].ip, ...hops].flatMap((hop, i) => [i ? ' → ' : '', html('bdi', suspects.has(hop) ? 'suspect' : '', hop || '*')]));
  /** @type {(title: string, head: string, paths: any[]) => Child[]} */
  const list = (title, head, paths) => [html('h3', '', title), paths.length === 0 ? html('p', '', 'None.') :
    table([head, 'From', 'To', 'Source port', 'Hops'], paths, ({from, to, sport, mean, request, reply}) =>
      [figure(mean), pickButton(from, devices[from].ip), pickButton(to, devices[to].ip), String(sport),
        html('div', '', request.length ? route('out', from, request) : 'not traced', reply.length ? route('back', to, reply) : '')])];
  byId('path-lists').append(...(run.pathCount === 0 ? ['This run has no paths across domains.'] : [
    html('p', 'note', `Means over the turns shown, of ${counted(run.pathCount, 'path')}. A hop in red is reached over a faulty link; * did not answer.`),
    ...list('By loss', 'Loss (%)', run.lossyPaths), ...list('By latency, less both access links', 'P99 (µs)', run.slowPaths)]));
}

function showCoverage() {
  const {coverage} = run;
  const solved = Array.from({length: run.count}, (_, column) => run.gaps.blankColumns.includes(column) ? NaN :
    devices.reduce((sum, _device, index) => sum + Number(!Number.isNaN(view.metrics.latency(index, column))), 0));
  /** @type {(values: (number|null)[]) => number[]} */
  const numbers = (values) => values.map((value) => value ?? NaN);
  byId('coverage-charts').append(chart(`Devices, of ${devices.length.toLocaleString('en')}`,
    [{name: 'link solved', values: solved}, ...(coverage ? [{name: 'measured', values: numbers(coverage.devices)}] : [])], {top: devices.length}));
  if (!coverage) return;
  byId('coverage-charts').append(chart('Probe paths', [{name: 'planned', values: numbers(coverage.planned)}, {name: 'measured', values: numbers(coverage.paths)}]));
  /** @type {Map<string, Device[]>} */
  const hosts = new Map();
  for (const device of devices) if (device.missed) hosts.set(device.host, [...hosts.get(device.host) ?? [], device]);
  const rows = [...hosts].map(([host, list]) => ({host, list, missed: Math.max(...list.map((device) => device.missed))})).sort((a, b) => b.missed - a.missed);
  byId('coverage-list').append(rows.length === 0 ? html('p', '', `No device was missing in ${coverage.devices.includes(null) ? 'the turns that are known' : 'these turns'}.`) :
    table(['Host', 'Missing devices', 'Turns missed'], rows, ({host, list, missed}) =>
      [host, list.map((/** @type {Device} */ device) => device.id).join(', '), `${missed} of ${run.count}`]));
}

async function main() {
  showSummary();
  showIncidents();
  showTopology();
  showPaths();
  const [latency, loss, ...counters] = await Promise.all([run.latency, run.loss, ...run.counters.values].map(unpack));
  view.metrics = {latency: latency(run.count), loss: loss(run.count)};
  view.counters = counters.map((counter) => counter(run.counters.count));
  const lead = run.incidents.list.find((/** @type {any} */ incident) => incident.kind !== 'unmeasured');
  if (lead && lead.kind !== 'latency') byId('metric').value = 'loss';
  byId('metric').onchange = byId('order').onchange = byId('filter').oninput = showHeat;
  byId('previous').onclick = () => showHeatPage(view.page - 1);
  byId('next').onclick = () => showHeatPage(view.page + 1);
  if (run.count) byId('heat-axis').append(...[run.first, run.first + run.count - 1].map((turn) => html('span', '', String(turn))));
  showHeat();
  if (devices.length) choose(lead?.suspects[0]?.device ?? view.order[0], false);
  showCoverage();
}

const ready = main().catch((error) => {
  byId('summary').textContent = `This browser cannot show the whole report (${error}); use one from 2023 or later.`;
  throw error;
});
