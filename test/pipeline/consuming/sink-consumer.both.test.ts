import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { parseJson, stringifyJson } from '../../../src/core/json.js';
import { toMessages } from '../../../src/pipeline/publishing/messages.js';
import { detections } from '../../../src/records/detection.js';
import { toLines } from '../../../src/records/lines.js';
import { workerStatus } from '../../../src/records/worker-telemetry.js';
import { keysIn } from '../../support/backends.js';
import { deploy } from '../../support/deployment.js';
import { someDetections } from '../../support/events.js';
import { lakeRows } from '../../support/lake.js';
import { madeOf, samples } from '../../support/property.js';

const awkward = madeOf(
  '\\',
  '\\N',
  '\\.',
  '\t',
  '\n',
  '\r',
  '"',
  ',',
  "'",
  ' ',
  '\0',
  '\ud800',
  '\\u0000',
  '\u2028',
  '\x1f',
  'é😀',
);
const double = fc.double({ noNaN: true, min: -1e20, max: 1e20 }).filter((value) => Math.abs(value) < 2 ** 53 && value !== 0);
const VALUES = {
  text: awkward,
  boolean: fc.boolean(),
  integer: fc.oneof(fc.integer(), fc.constantFrom(-(2n ** 63n), 2n ** 63n - 1n, 2n ** 53n + 1n)),
  double: fc.oneof(double, fc.constantFrom(1e21, Number.MAX_VALUE, Number.MIN_VALUE)),
  time: fc.date({ min: new Date('2026-01-01'), max: new Date('2026-01-03'), noInvalidDate: true }).map((at) => at.toISOString()),
  json: fc.oneof(awkward, fc.record({ list: fc.array(fc.oneof(awkward, double, fc.constantFrom(2n ** 70n, null, true))) })),
};

/** Any event of the kind. A column of hashes gets its value from a real event. */
function eventsOf({ columns }) {
  const [real] = someDetections(0, 1);
  const valueOf = (name, { type, nullable, schema }) => {
    const values = type === 'text' && !schema.safeParse('any').success ? fc.constant(real[name]) : VALUES[type];
    return nullable ? fc.option(values) : values;
  };
  return fc.record(Object.fromEntries(Object.entries(columns).map(([name, column]) => [name, valueOf(name, column)])));
}

/** A value as any reader should give it back. */
function comparable(value) {
  if (value instanceof Date) return value.toISOString();
  if (typeof value === 'bigint') return Number.isSafeInteger(Number(value)) ? Number(value) : value;
  if (typeof value === 'string') return value.toWellFormed().replaceAll('\0', '\ufffd');
  if (typeof value !== 'object' || value === null) return value;
  return Array.isArray(value)
    ? value.map(comparable)
    : Object.fromEntries(Object.entries(value).map(([k, v]) => [k, comparable(v)]));
}

test.each([detections, workerStatus])(
  'the fast and the slow path store the same $name, with the values that were sent',
  async (kind) => {
    const { runOnce, sql, withBackends } = await deploy({});
    await runOnce();
    const drawn = samples(eventsOf(kind), 200);
    const [fast, slow] = ['fast', 'slow'].map((path) =>
      drawn.map((event, index) => ({ ...event, event_id: `${path}-${1000 + index}` })),
    );
    await withBackends(async ({ topics, objects, qualify }) => {
      await topics.publish(qualify(kind), await toMessages([{ kind: kind.name, keys: [], lines: toLines(fast) }], objects));
      const spaced = (event) => `\n ${stringifyJson(Object.fromEntries(Object.entries(event).reverse()))}\r\n`;
      await topics.publish(
        qualify(kind),
        slow.map((event) => ({ key: event.event_id, value: spaced(event) })),
      );
    });
    const checks = vi.spyOn(kind.schema, 'safeParse');
    await runOnce();
    expect(checks.mock.calls.map(([{ event_id }]) => event_id.slice(0, 4))).toEqual(Array(400).fill('slow'));

    const names = kind.fields.map(({ name, type }) => (type === 'json' ? `${name}::text AS ${name}` : name));
    const inLake = await withBackends(async ({ objects }) =>
      Promise.all((await keysIn(objects, `lake/${kind.name}/`)).map(async (key) => lakeRows(await objects.get(key)))),
    );
    for (const rows of [await sql(`SELECT ${names} FROM ${kind.table}`), inLake.flat()]) {
      const read = (row) =>
        kind.fields.map(({ name, type }) => [name, type === 'json' && row[name] ? parseJson(row[name]) : row[name]]);
      const stored = rows.sort((a, b) => (a.event_id < b.event_id ? -1 : 1)).map((row) => Object.fromEntries(read(row)));
      expect(comparable(stored)).toEqual(comparable([...fast, ...slow]));
    }
  },
);

test('a message that was changed, or moved to another topic, is checked again despite its header', async () => {
  const { runOnce, sql, withBackends } = await deploy({});
  await runOnce();
  const events = someDetections(0, 3);
  await withBackends(async ({ topics, objects, qualify }) => {
    const [sound, changed, moved] = await toMessages([{ kind: 'detections', keys: [], lines: toLines(events) }], objects);
    const value = changed.value.toString().replace('"sample_size":null', '"sample_size":1.5');
    await topics.publish(qualify(detections), [sound, { ...changed, value }]);
    await topics.publish(qualify(workerStatus), [moved]);
  });
  await runOnce();
  expect([await sql('SELECT sha1 FROM detections'), await sql('SELECT reason FROM dead_letters ORDER BY reason')]).toEqual([
    [{ sha1: events[0].sha1 }],
    [
      { reason: expect.stringContaining('fit detections: sample_size') },
      { reason: expect.stringContaining('fit worker_status') },
    ],
  ]);
});

test('a line that DuckDB refuses becomes a dead letter with its reason, and the rest of its batch lands', async () => {
  const { runOnce, sql, lake, withBackends } = await deploy({});
  await runOnce();
  const events = someDetections(0, 9).map((event, index) => (index === 4 ? { ...event, record_on: 'soon' } : event));
  await withBackends(async ({ topics, objects, qualify }) =>
    topics.publish(qualify(detections), await toMessages([{ kind: 'detections', keys: [], lines: toLines(events) }], objects)),
  );
  await runOnce();
  expect([await sql('SELECT 1 FROM detections'), await lake('detections', 'SELECT 1 FROM lake')]).toMatchObject([
    { length: 8 },
    { length: 8 },
  ]);
  expect(await sql('SELECT reason, payload FROM dead_letters')).toEqual([
    { reason: expect.stringMatching(/(DuckDB|Postgres) refuses it.*soon/), payload: stringifyJson(events[4]) },
  ]);
});

test('a dead letter is queued for a second reading only if its message is as release 0.1.0 wrote it', async () => {
  const { runOnce, sql, withBackends } = await deploy({});
  await runOnce();
  const envelope = { schema_version: 1, observed_at: new Date().toISOString(), raw_ref: 'raw/family_feed/gone.gz#0' };
  const [old, current] = ['old', 'current'].map((id) => {
    return { event_id: id, ...envelope, source: 'family_feed', stream: 'a', reason: '', payload: '', fingerprint: id };
  });
  await withBackends(async ({ topics, objects, qualify }) =>
    topics.publish(qualify({ name: 'dead_letters' }), [
      { key: 'old', value: stringifyJson(old) },
      ...(await toMessages([{ kind: 'dead_letters', keys: [], lines: toLines([current]) }], objects)),
    ]),
  );
  await runOnce();
  expect(await sql('SELECT FROM dead_letters')).toHaveLength(2);
  // The raw object is missing, so whatever was queued stays queued.
  expect(await sql('SELECT event_id FROM reread_queue')).toEqual([{ event_id: 'old' }]);
});
