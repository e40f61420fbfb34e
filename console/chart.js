// Stacked bars, drawn by uPlot. It is given only numbers: names are shown by the legend beside it.
import { compact, time } from './format.js';

const HEIGHT = 240;
const DAY = 86_400;

export function createChart(element, onCursor) {
  let plot;
  let step;
  let count;
  let colours = [];

  /** A canvas cannot read a CSS variable, nor choose between its light and its dark value. */
  const colour = (name) => () => {
    element.style.color = `var(--${name})`;
    return getComputedStyle(element).color;
  };
  const size = () => ({ width: element.clientWidth, height: HEIGHT });
  const label = (seconds) => time(seconds * 1000).slice(...(seconds % DAY === 0 ? [5, 10] : [11, 16]));

  function options() {
    const axis = { stroke: colour('muted'), font: `12px ${getComputedStyle(element).fontFamily}`, ticks: { show: false } };
    const bars = uPlot.paths.bars({ size: [0.72, 40] });
    return {
      ...size(),
      padding: [10, 4, 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: false }, drag: { x: false, y: false } },
      scales: {
        x: { time: false, range: (self) => [self.data[0][0] - step / 2, self.data[0].at(-1) + step / 2] },
        y: { range: (_, __, max) => [0, Math.max(4, (max ?? 0) * 1.05)] },
      },
      axes: [
        {
          ...axis,
          size: 28,
          space: 60,
          grid: { show: false },
          incrs: [3, 6, 12, 24, 48, 96, 168, 336].map((hours) => hours * 3600),
          values: (_, ticks) => ticks.map(label),
        },
        { ...axis, size: 44, space: 40, grid: { stroke: colour('line'), width: 1 }, values: (_, ticks) => ticks.map(compact) },
      ],
      series: [{}, ...colours.map((name) => ({ fill: colour(name), width: 0, paths: bars, points: { show: false } }))],
      hooks: { setCursor: [({ cursor }) => onCursor(cursor.idx ?? null)] },
    };
  }

  function moveTo(index) {
    plot.setCursor(index === null ? { left: -10, top: -10 } : { left: plot.valToPos(plot.data[0][index], 'x'), top: 1 });
  }

  element.addEventListener('keydown', (event) => {
    const at = plot?.cursor.idx ?? count;
    const next = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: count }[event.key];
    if (!plot || next === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    moveTo(Math.max(0, Math.min(count - 1, next)));
  });
  element.addEventListener('blur', () => plot && moveTo(null));
  new ResizeObserver(() => plot?.setSize(size())).observe(element);
  document.addEventListener('themechange', () => plot?.redraw(true, true));

  /** `series` holds each one's `counts` and the name of its `colour`, from the bottom up. */
  return function draw(times, series) {
    [step, count] = [times[1] - times[0], times.length];
    // Each bar stands on the axis, so the tallest is drawn first and the others over it.
    const totals = times.map(() => 0);
    const stacked = series.map(({ counts }) => counts.map((value, index) => (totals[index] += value))).reverse();
    const wanted = series.map((one) => one.colour).reverse();
    if (plot && String(wanted) === String(colours)) return plot.setData([times, ...stacked]);
    colours = wanted;
    plot?.destroy();
    plot = new uPlot(options(), [times, ...stacked], element);
  };
}
