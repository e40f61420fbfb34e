// The verdict in the header, and the banner for an outage.
import { h, show } from './dom.js';
import { plural } from './format.js';
import { badge, prose } from './parts.js';

const OUTAGES = {
  pipeline: 'The pipeline is still starting.',
  database: 'The database does not answer.',
  topics: 'The topics do not answer.',
  objects: 'The object store does not answer.',
};

function outageOf(answers) {
  const { ready } = answers;
  if (Object.values(answers).some(({ status }) => status === 401))
    return ['Signed out', 'The server no longer accepts this token. Reload the page to give another.'];
  if (!ready || ready.status === 200) return undefined;
  if (!ready.body.checks)
    return [
      'Offline',
      'The server does not answer, so these figures are old. Check that `threatweir run` is running. This page keeps trying.',
    ];
  const down = Object.keys(OUTAGES).filter((check) => ready.body.checks[check] !== 'ok');
  const remedy = 'The pipeline waits, and goes on by itself. `threatweir doctor` says why.';
  return ['Outage', `${down.map((check) => OUTAGES[check]).join(' ')} ${remedy}`];
}

function verdictOf({ sources }) {
  if (!sources?.body.data) return ['idle', sources ? 'Sources unknown' : 'Connecting'];
  for (const state of ['stalled', 'failing']) {
    const { length } = sources.body.data.filter((source) => source.state === state);
    if (length > 0) return ['bad', `${plural(length, 'source')} ${state}`];
  }
  return ['good', 'Live'];
}

export function showHealth(answers) {
  const outage = outageOf(answers);
  const [tone, label] = outage ? ['bad', outage[0]] : verdictOf(answers);
  show(document.getElementById('outage'), outage && h('p.alarm', prose(outage[1])));
  show(document.getElementById('health'), badge(tone, label));
  document.title = tone === 'bad' ? `${label} · threatweir` : 'threatweir';
}
