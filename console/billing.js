import { h } from './dom.js';
import { bytes, number, plural } from './format.js';
import { badge, empty, prose, table } from './parts.js';

/** Amounts are exact decimals, so they are grouped as text. */
const money = (amount, currency) =>
  amount === null ? '–' : `${amount.replace(/^-?\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ','))} ${currency}`;

function unpricedText({ product, queries, used_bytes, tasks }) {
  const used = [
    queries > 0 && `${number(queries)} queries`,
    tasks > 0 && plural(tasks, 'task'),
    used_bytes > 0 && bytes(used_bytes),
  ];
  return `${product}: ${used.filter(Boolean).join(', ')}`;
}

function customerRow({ customer, cost_center, net, tax, total, currency, unpriced }) {
  return h(
    'tr',
    { 'data-key': `${customer} ${currency}` },
    h('th', { scope: 'row' }, customer, cost_center && h('span.muted', ` ${cost_center}`)),
    h('td', unpriced.length > 0 && [badge('warn', 'No price'), ' ', unpriced.map(unpricedText).join('; ')]),
    [net, tax, total].map((amount) => h('td', money(amount, currency))),
  );
}

export function billingPanel({ month, count, totals, customers }) {
  if (count === 0) return { body: empty(prose(`Nothing is to be billed for ${month}. Usage is read by \`sources.usage\`.`)) };
  return {
    note: [`${month}, not closed`, ...totals.map(({ total, currency }) => money(total, currency))].join(' · '),
    body: [
      table(['Customer', 'Unpriced', 'Net', 'Tax', 'Total'], customers.map(customerRow)),
      count > customers.length &&
        empty(prose(`These are ${customers.length} of ${number(count)}. \`threatweir billing report\` has all.`)),
    ],
  };
}
