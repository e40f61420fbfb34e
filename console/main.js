import { poll } from './api.js';
import { billingPanel } from './billing.js';
import { destinationsPanel } from './destinations.js';
import { startDetections } from './detections.js';
import { h, show } from './dom.js';
import { findingsPanel } from './findings.js';
import { fleetPanel } from './fleet.js';
import { flowPanel } from './flow.js';
import { time } from './format.js';
import { showHealth } from './health.js';
import { startLookup } from './lookup.js';
import { empty } from './parts.js';
import { deadLettersPanel, gapsPanel } from './problems.js';
import { quotasPanel } from './quotas.js';
import { sourcesPanel } from './sources.js';
import { startTheme } from './theme.js';

const LIVE_MS = 3000;
const SLOW_MS = 15_000;

/** The last answer of each route. */
const answers = {};

function showOverall() {
  showHealth(answers);
  show(document.querySelector('#flow .body'), flowPanel(answers));
}

function watch(name, path, everyMs, onAnswer) {
  return poll(path, everyMs, (answer) => {
    answers[name] = answer;
    onAnswer?.(answer);
    showOverall();
  });
}

/** `render` returns the panel's `body` and its `note`. If a refresh fails, the last figures stay, marked as old. */
function panel(id, everyMs, render, path = () => id) {
  const section = document.getElementById(id);
  const [content, note] = ['.body', '.note'].map((part) => section.querySelector(part));
  let shown;
  show(content, empty('Loading…'));
  return watch(
    id,
    () => `v1/console/${path()}`,
    everyMs,
    ({ status, body }) => {
      section.classList.toggle('stale', status !== 200 && !!shown);
      if (status === 200) {
        const view = render(body.data, body.as_of);
        shown = body.as_of;
        show(content, view.body);
        show(note, view.note);
      } else if (shown) show(note, h('span.warn', `${body.error} As of ${time(shown)}.`));
      else show(content, empty(body.error));
    },
  );
}

startTheme();
startLookup();
showOverall();
watch('ready', () => 'readyz', LIVE_MS);
watch('health', () => 'v1/console/health', LIVE_MS);
watch('sinks', () => 'v1/console/sinks', LIVE_MS);
panel('sources', LIVE_MS, sourcesPanel);
panel('findings', LIVE_MS, findingsPanel);
panel('destinations', LIVE_MS, destinationsPanel);
panel('gaps', LIVE_MS, gapsPanel);
panel('dead-letters', LIVE_MS, deadLettersPanel);
panel('fleet', LIVE_MS, fleetPanel);
panel('quotas', SLOW_MS, quotasPanel);
panel('billing', SLOW_MS, billingPanel);

const range = () => document.querySelector('[name=range]:checked').value;
const refreshDetections = panel('detections', LIVE_MS, startDetections(), () => `detections/${range()}`);
document.querySelector('#detections .choice').addEventListener('change', refreshDetections);
