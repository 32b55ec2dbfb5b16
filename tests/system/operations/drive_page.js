// Appended to a report of make_run: uses the page as a person would, and logs what it saw.
'use strict';
const problems = [];
const check = (good, what) => good || problems.push(what);
const text = (selector) => document.querySelector(selector).textContent;
const all = (selector) => [...document.querySelectorAll(selector)];
const click = (element, place = {}) => element.dispatchEvent(new MouseEvent('click', {bubbles: true, ...place}));
function enter(id, value, event) {
  byId(id).value = value;
  byId(id).dispatchEvent(new Event(event));
}
addEventListener('error', (event) => problems.push(event.message));
addEventListener('securitypolicyviolation', (event) => problems.push(`tried to load ${event.blockedURI}`));

ready.then(() => {
  const slow = devices.length - 3;
  check(text('#verdict') === '3 open faults, 1 place unmeasured', `verdict: ${text('#verdict')}`);
  check(all('section')[0].id === 'incidents' && all('#incidents tbody tr').length === 4, 'four incidents come first');
  check(text('#incidents').includes('<\/script><img src=x') && all('img').length === 0, 'an LLDP name stays text');
  check(all('rect.device').length === devices.length, 'every device is in the topology');
  check(all('rect.device.m3').map((cell) => cell.dataset.device).join() === `1,${slow}`, 'the bad access links are marked');
  check(all('line.m3').some((line) => line.textContent.endsWith('10.200.0.1')), 'the bad uplink is marked');

  click(all('#incidents .pick').find((button) => button.textContent.startsWith('10.1.0.2 ')));
  check(text('#link-title').includes('10.1.0.2 → 10.250.0.1'), 'an incident selects its link');
  check(/Loss.*mean 1\d(\.\d)?%/s.test(text('#link-charts')), `loss: ${text('#link-charts')}`);
  click(document.querySelector(`rect[data-device="${slow}"]`));
  check(text('#link-title').includes(devices[slow].ip), 'the topology selects a link');
  check(/most 36(\.\d)? µs/.test(text('#link-charts')), `latency: ${text('#link-charts')}`);
  check(Math.round(view.counters[1](slow, run.count - 1)) === 700 && all('#link-charts path').length === 6, 'counters');

  enter('metric', 'latency', 'change');
  const top = document.querySelector('#heat-rows .heat-row');
  const pixels = top.lastChild.getContext('2d').getImageData(0, 0, run.count, 1).data;
  check(Number(top.dataset.device) === slow && pixels[2] > 200 && pixels.at(-2) < 80, 'the slowest link leads, and darkens');
  click(byId('next'));
  check(text('#page').startsWith('25 to '), 'the heat map has a second page');
  const overview = byId('overview').getBoundingClientRect();
  click(byId('overview'), {clientX: overview.right - 2, clientY: overview.top + 1});
  check(view.chosen !== slow, 'the overview selects a link');
  enter('filter', 'NODE-0001', 'input');
  check(all('#heat-rows .heat-row').length === 4, 'the filter finds a host');

  check(all('#paths .suspect').some((hop) => hop.textContent === '10.200.0.1' || hop.textContent === '10.1.0.2'), 'a bad hop is shown');
  check(text('#coverage-list').includes('node-0002'), 'coverage names the silent host');
  check(document.documentElement.scrollWidth <= innerWidth, 'nothing overflows');
}).catch((error) => problems.push(error.stack)).then(() => console.log(`RESULT ${problems.join('; ') || 'good'} END`));
