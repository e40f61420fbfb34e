import { hash } from 'node:crypto';
import { stringifyJson } from '../../src/core/json.js';
import { eventsOf } from '../../src/transforms/events.js';

/** The events that a feed page with these entries gives. */
export function feedEvents(entries, family = 'Examplebot') {
  const body = Buffer.from(stringifyJson({ root: { feed: { time_range: { from: 0, to: 1 }, entries } } }));
  const page = { type: 'family_feed', observed_at: '2026-03-01T00:00:00.000Z', context: { family, repeats: [] }, body };
  return eventsOf({ source: 'family_feed', stream: family, pages: [page] }, 'raw/made-up').map(({ event }) => event);
}

/** Detections number `from` up to, but not including, `to`. They fall on two dates. */
export function someDetections(from, to) {
  const numbers = Array.from({ length: to - from }, (_, index) => from + index);
  return feedEvents(numbers.map((number) => ({ sha1: hash('sha1', String(number)), record_on: 1_767_225_600 - (number % 2) })));
}
