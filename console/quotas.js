import { h } from './dom.js';
import { bytes, number, words } from './format.js';
import { empty, prose } from './parts.js';

const NEARLY_SPENT = 0.9;

function outlookOf({ limit, used, remaining, runs_out, ends }) {
  if (remaining === 0) return ['bad', 'Used up'];
  if (runs_out) return ['warn', `Runs out on ${runs_out}`];
  if (limit === null) return ['good', 'No known limit'];
  return [used >= limit * NEARLY_SPENT ? 'warn' : 'good', ends ? `Lasts until ${ends}` : 'Lasts'];
}

function quotaView(quota) {
  const { products, period, unit, limit, used, partial } = quota;
  const [tone, outlook] = outlookOf(quota);
  const amount = unit === 'bytes' ? bytes : number;
  const figures = `${partial ? 'at least ' : ''}${amount(used)}${limit === null ? '' : ` of ${amount(limit)}`}`;
  return h(
    'li',
    h('div.line', h('h3', products), limit > 0 && h('b', `${Math.floor((100 * used) / limit)}%`)),
    limit > 0 && h(`progress.${tone}`, { max: limit, value: used, 'aria-label': 'Share used' }),
    h(
      'div.line.muted',
      h('span', `${words(period)}: ${figures}`, unit === 'queries' && ' queries'),
      h(tone === 'good' ? 'span' : `span.${tone}`, outlook),
    ),
  );
}

export function quotasPanel(quotas) {
  if (quotas.length === 0) return { body: empty(prose('No quota is known. They are read by `sources.usage`.')) };
  const urgency = (quota) => ['bad', 'warn', 'good'].indexOf(outlookOf(quota)[0]);
  return { body: h('ul.rows', quotas.toSorted((a, b) => urgency(a) - urgency(b)).map(quotaView)) };
}
