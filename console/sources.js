import { h } from './dom.js';
import { ago, number, plural, rate, words } from './format.js';
import { badge, empty, prose, table } from './parts.js';

const STATES = {
  ok: ['good', 'Healthy'],
  catching_up: ['idle', 'Catching up'],
  waiting: ['idle', 'Waiting'],
  warning: ['warn', 'Warning'],
  failing: ['bad', 'Failing'],
  stalled: ['bad', 'Stalled'],
};

export const sourceName = (source) => words(source).replace(/^Url/, 'URL');

function troubleView({ state, streams, count, problem, remedy }) {
  const more = count > streams.length ? ` and ${number(count - streams.length)} more` : '';
  return h(
    `div.trouble.${STATES[state][0]}`,
    h('p', h('b', streams.join(', '), more), ': ', prose(problem)),
    remedy && h('p.muted', prose(remedy)),
  );
}

function rowsOf({ source, state, summary, per_minute, records, succeeded_at, troubles, unlisted_streams }, now) {
  const unlisted =
    unlisted_streams > 0 && `And ${plural(unlisted_streams, 'more stream')}: \`threatweir status\` lists them all.`;
  return [
    h(
      'tr',
      { 'data-key': source },
      h('th', { scope: 'row' }, sourceName(source)),
      h('td', badge(...STATES[state])),
      h('td.muted', summary),
      h('td', rate(per_minute)),
      h('td', records === null ? '–' : number(records)),
      h('td', succeeded_at ? ago(succeeded_at, now) : '–'),
    ),
    troubles.length > 0 &&
      h(
        'tr.troubles',
        { 'data-key': `${source} troubles` },
        h('td', { colspan: 6 }, troubles.map(troubleView), unlisted && h('p.muted', prose(unlisted))),
      ),
  ];
}

export function sourcesPanel(sources, now) {
  if (sources.length === 0) return { body: empty(prose('No source is configured. Add one under `sources` in the config.')) };
  const headings = ['Source', 'State', 'Health', 'Per min', 'Records', 'Last success'];
  return {
    body: table(
      headings,
      sources.map((source) => rowsOf(source, now)),
    ),
  };
}
