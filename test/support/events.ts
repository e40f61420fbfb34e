import { hash } from 'node:crypto';
import { stringifyJson } from '../../src/core/json.js';
import { eventsOf } from '../../src/transforms/events.js';

/** The raw object of the events that a test stores by itself. It is so old that the rolling audit takes it for expired. */
export const EXPIRED_RAW_KEY = 'raw/test/dt=2001-01-01/000000000-made-up.gz';

/** The events that a feed page with these entries gives. */
export function feedEvents(entries, family = 'Examplebot') {
  const body = Buffer.from(stringifyJson({ root: { feed: { time_range: { from: 0, to: 1 }, entries } } }));
  const page = { type: 'family_feed', observed_at: '2026-03-01T00:00:00.000Z', context: { family, repeats: [] }, body };
  return eventsOf({ source: 'family_feed', stream: family, pages: [page] }, EXPIRED_RAW_KEY).map(({ event }) => event);
}

/** Detections number `from` up to, but not including, `to`. They fall on two dates. */
export function someDetections(from, to) {
  const numbers = Array.from({ length: to - from }, (_, index) => from + index);
  return feedEvents(numbers.map((number) => ({ sha1: hash('sha1', String(number)), record_on: 1_767_225_600 - (number % 2) })));
}

/** The events of a Worker's report, by kind. */
export function reportEvents(report, context = { worker: 'worker-1' }, observed_at = '2026-03-01T00:00:00.000Z') {
  const page = { type: 'worker_report', observed_at, context, body: Buffer.from(stringifyJson(report)) };
  const all = eventsOf({ source: 'worker_callback', stream: 'callbacks', pages: [page] }, EXPIRED_RAW_KEY);
  const of = (name) => all.filter(({ kind }) => kind.name === name).map(({ event }) => event);
  return { tasks: of('worker_tasks'), files: of('worker_files'), deadLetters: of('dead_letters') };
}

/** An entry of a `tc_report`, whose SHA-1 comes from `number`. */
export function reportedFile(number, classification = { classification: 1 }, file = {}) {
  return {
    info: { file: { file_name: `file-${number}`, hashes: [{ name: 'sha1', value: hash('sha1', String(number)) }], ...file } },
    classification,
  };
}

export const report = (task_id, tc_report = [reportedFile(0)], more = {}) => ({
  task_id,
  submitted: 1_767_225_600,
  processed: 1_767_225_605,
  tc_report,
  ...more,
});
