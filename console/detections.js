import { createChart } from './chart.js';
import { h, show } from './dom.js';
import { number, sum, time } from './format.js';
import { empty } from './parts.js';

/** Returns the panel's renderer. The legend shows the totals, or the step under the cursor. */
export function startDetections() {
  const [chart, body] = ['#chart', '#detections .body'].map((selector) => document.querySelector(selector));
  let shown = { times: [], series: [] };
  let cursor = null;

  function legend() {
    const { times, series } = shown;
    if (series.length === 0) return empty('No detections in this range.');
    const pointed = times[cursor] !== undefined;
    const valueOf = ({ counts }) => (pointed ? counts[cursor] : sum(counts));
    const row = (one) =>
      h('li.line', h('span', h(`i.${one.colour}`), one.family ?? `${number(one.families)} more`), h('b', number(valueOf(one))));
    return h(
      'div.legend',
      // Announced only to someone who is stepping through it, and not at each refresh.
      { 'aria-live': document.activeElement === chart ? 'polite' : 'off' },
      h('p.muted', pointed ? `From ${time(times[cursor] * 1000).slice(0, 16)}` : 'In this range'),
      h('p.figures', h('strong', number(sum(series.map(valueOf))))),
      h('ul', series.map(row)),
    );
  }

  const draw = createChart(chart, (index) => {
    cursor = index;
    show(body, legend());
  });

  return ({ times, series }, now) => {
    // By name, so that two families keep their colours when one overtakes the other.
    const names = series.flatMap(({ family }) => family ?? []).sort();
    const colourOf = ({ family }) => (family === null ? 'series-other' : `series-${names.indexOf(family)}`);
    shown = { times, series: series.map((one) => ({ ...one, colour: colourOf(one) })) };
    draw(times, shown.series);
    return { body: legend(), note: `Counted at ${time(now).slice(11)}` };
  };
}
