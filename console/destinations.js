import { h } from './dom.js';
import { ago, number, plural } from './format.js';
import { badge, empty, prose } from './parts.js';

const BADGES = { failing: ['bad', 'Failing'], waiting: ['idle', 'Catching up'], ok: ['good', 'Up to date'] };

function destinationView({ name, type, state, position, lag, delivered, dead_letters, detail }, now) {
  const notes = [
    type,
    `${number(delivered)} delivered`,
    lag > 0 && `${number(lag)} waiting, the oldest from ${ago(position, now)}`,
    dead_letters > 0 && plural(dead_letters, 'dead letter'),
  ];
  return h(
    'li',
    { 'data-key': name },
    h('div.line', h('h3', name), badge(...BADGES[state])),
    (state === 'failing' || !position) && h('p', prose(detail)),
    h('p.muted', notes.filter(Boolean).join(' · ')),
  );
}

export function destinationsPanel(destinations, now) {
  if (destinations.length === 0)
    return { body: empty(prose('Add `destinations` to the config to deliver to a SIEM or a webhook.')) };
  const { length } = destinations.filter(({ state }) => state === 'ok');
  return {
    note: `${number(length)} of ${number(destinations.length)} up to date`,
    body: h(
      'ul.rows',
      destinations.map((destination) => destinationView(destination, now)),
    ),
  };
}
