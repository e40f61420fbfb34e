// The verdict in the header, and the banner for an outage or a failure.
import { h, show } from './dom.js';
import { plural, time } from './format.js';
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

/** The parts of the server's judgement that have no panel in which to show their trouble. */
const BANNER_PARTS = ['sink', 'backend', 'audit'];

function verdictOf({ health, sources }) {
  const rows = health?.body.data;
  if (!rows) return ['idle', health ? 'Health unknown' : 'Connecting'];
  const unwell = rows.filter(({ well }) => !well);
  if (unwell.length === 0) return ['good', 'Live'];
  const failing = unwell.filter(({ state }) => state === 'failing');
  if (failing.length === 0) return ['warn', plural(unwell.length, 'warning')];
  for (const state of ['stalled', 'failing']) {
    const length = sources?.body.data?.filter((source) => source.state === state).length;
    if (length > 0) return ['bad', `${plural(length, 'source')} ${state}`];
  }
  return ['bad', plural(failing.length, 'failure')];
}

export function showHealth(answers) {
  const outage = outageOf(answers);
  const [tone, label] = outage ? ['bad', outage[0]] : verdictOf(answers);
  const troubles = answers.health?.body.data?.filter(({ well, part }) => !well && BANNER_PARTS.includes(part)) ?? [];
  const alarms = outage
    ? [outage[1]]
    : troubles.map(({ part, name, detail }) => `${part === 'audit' ? 'Audit' : name}: ${detail}`);
  show(
    document.getElementById('outage'),
    alarms.map((text) => h('p.alarm', prose(text))),
  );
  show(document.getElementById('health'), badge(tone, label));
  const audit = answers.health?.body.data?.find(({ part }) => part === 'audit');
  show(
    document.querySelector('#flow .note'),
    audit && (audit.position ? `Verified up to ${time(audit.position)}` : 'Not verified yet'),
  );
  document.title = tone === 'bad' ? `${label} · threatweir` : 'threatweir';
}
