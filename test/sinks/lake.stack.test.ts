import { expect, test } from 'vitest';
import { deployFamily } from '../support/feed.js';
import { copyLake } from '../support/lake.js';
import { python } from '../support/validators.js';

test('pyarrow, which shares no code with the writer, reads the rows that Postgres has', async () => {
  const { arrive, runOnce, objects, sql } = await deployFamily();
  arrive(300);
  await runOnce();
  const { types, rows } = await python('read-lake.py', await objects((store) => copyLake(store, 'detections')));
  const time = 'timestamp[us, tz=UTC]';
  expect(types).toMatchObject({ sha1: 'string', tags: 'string', sample_size: 'int64', record_on: time, ingested_at: time });
  const typed = (value, name) =>
    value === null ? null : types[name] === time ? new Date(value) : /^(tags|categories)$/.test(name) ? JSON.parse(value) : value;
  const stored = await sql('SELECT * FROM detections ORDER BY event_id');
  const names = Object.keys(stored[0]).filter((name) => name !== 'ingested_at');
  expect(rows.map((row) => names.map((name) => typed(row[name], name)))).toEqual(
    stored.map((row) => names.map((name) => row[name])),
  );
});
