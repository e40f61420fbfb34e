import { h } from './dom.js';
import { number, plural, rate, sum } from './format.js';
import { badge } from './parts.js';

const SINKS = { postgres: ['Postgres', 'database'], lake: ['Parquet lake', 'objects'] };

const stage = (name, state, figure, unit, detail) =>
  h('div.stage', h('div.line', h('h3', name), state), h('p.figures', h('strong', figure), ' ', unit), h('p.muted', detail));

function sourcesState(sources) {
  if (!sources) return badge('idle', 'Unknown');
  const { length } = sources.filter(({ state }) => ['stalled', 'failing'].includes(state));
  return length > 0 ? badge('bad', `${length} of ${sources.length} down`) : badge('good', 'Up');
}

export function flowPanel(answers) {
  const [sources, sinks] = [answers.sources?.body.data, answers.sinks?.body.data];
  const checks = answers.ready?.body.checks;
  const backend = (name) =>
    checks ? badge(...(checks[name] === 'ok' ? ['good', 'Up'] : ['bad', 'Down'])) : badge('idle', 'Unknown');
  const total = (key) => sum(sources.map((source) => source[key] ?? 0));
  const incoming = sources?.every(({ per_minute }) => per_minute !== null) ? total('per_minute') : null;
  const waiting = sinks ? number(Math.max(...sinks.map(({ lag }) => lag))) : '–';

  const sinkStage = ([name, [label, store]]) => {
    const sink = sinks?.find((one) => one.sink === name);
    const isStuck = answers.health?.body.data?.some((row) => row.part === 'sink' && row.name === name);
    return stage(
      label,
      isStuck ? badge('bad', 'Stuck') : backend(store),
      rate(sink?.per_minute ?? null),
      'rows/min',
      sink ? `Lag: ${plural(sink.lag, 'record')}` : 'Lag unknown',
    );
  };

  return h(
    'ol.flow',
    h(
      'li',
      stage(
        'Sources',
        sourcesState(sources),
        rate(incoming),
        'records/min',
        sources && `${plural(total('streams'), 'stream')} in ${plural(sources.length, 'source')}`,
      ),
    ),
    h('li', stage('Raw archive', backend('objects'), sources ? number(total('records')) : '–', 'records', 'Polled so far')),
    h('li', stage('Topics', backend('topics'), waiting, 'waiting', 'For the slower sink')),
    h('li.sinks', Object.entries(SINKS).map(sinkStage)),
  );
}
