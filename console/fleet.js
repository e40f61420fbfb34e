import { h } from './dom.js';
import { ago, number, words } from './format.js';
import { badge, empty, prose } from './parts.js';

const TONES = { failing: 'bad', warning: 'warn', waiting: 'idle', ok: 'good' };
const rank = ({ state }) => Object.keys(TONES).indexOf(state);

function applianceView({ worker, state, availability, detail, sampled_at, licence_expires }, now) {
  const label = availability === 'available' && state === 'warning' ? 'Warning' : words(availability ?? 'waiting');
  const notes = [
    sampled_at && `Checked ${ago(sampled_at, now)}`,
    licence_expires && `Licensed until ${licence_expires.slice(0, 10)}`,
  ];
  return h(
    'li',
    { 'data-key': worker },
    h('div.line', h('h3', worker), badge(TONES[state], label)),
    h(
      'p',
      detail.replace(/^./, (first) => first.toUpperCase()),
    ),
    h('p.muted', notes.filter(Boolean).join(' · ')),
  );
}

export function fleetPanel(fleet, now) {
  if (fleet.length === 0)
    return { body: empty(prose('Add `workers` and `sources.worker_telemetry` to the config to watch a fleet.')) };
  const available = fleet.filter(({ availability }) => availability === 'available');
  return {
    note: `${number(available.length)} of ${number(fleet.length)} available`,
    body: h(
      'ul.rows',
      fleet.toSorted((a, b) => rank(a) - rank(b)).map((appliance) => applianceView(appliance, now)),
    ),
  };
}
