import { parquetMetadata } from 'hyparquet';
import { describe, expect, test } from 'vitest';
import { deadLetters } from '../../src/records/dead-letter.js';
import { detections } from '../../src/records/detection.js';
import { LakeClaims } from '../../src/sinks/lake/claims.js';
import { LakeSink } from '../../src/sinks/lake/lake.js';
import { lakeOptions } from '../../src/sinks/lake/options.js';
import { PostgresSink } from '../../src/sinks/postgres.js';
import { writeEvents } from '../../src/sinks/sink.js';
import { freshDatabase, keysIn, openMigrated } from '../support/backends.js';
import { feedEvents, someDetections } from '../support/events.js';
import { lakeRows, queryLake } from '../support/lake.js';

const takingEvents = (sink) => ({ write: (kind, events) => writeEvents(sink, kind, events) });
const owner = { scope: async () => '', advance: async () => undefined };
const lakeSink = (backends) => takingEvents(new LakeSink(backends, owner, lakeOptions.parse({})));
const readLake = ({ objects }, select) => queryLake(objects, 'detections', `${select} FROM lake`);
const idsOf = (events) => events.map(({ event_id }) => event_id).sort();

/** The same store, but with a `create` of the test's own. */
const withCreate = ({ database, objects }, create) => ({
  database,
  objects: Object.create(objects, { create: { value: create } }),
});

describe.each([
  {
    name: 'postgres',
    create: ({ database }) => takingEvents(new PostgresSink(database)),
    read: ({ database }, select) => database.query(`${select} FROM detections`),
  },
  { name: 'lake', create: lakeSink, read: readLake },
])('the $name sink', ({ create, read }) => {
  test('holds each event once, however batches repeat and overlap', async () => {
    const backends = await openMigrated();
    const [one, two] = [create(backends), create(backends)];
    await one.write(detections, [...someDetections(0, 100), ...someDetections(50, 60)]);
    await one.write(detections, someDetections(0, 100));
    await Promise.all([
      one.write(detections, someDetections(90, 900)),
      two.write(detections, someDetections(200, 1000).reverse()),
    ]);
    expect(idsOf(await read(backends, 'SELECT event_id'))).toEqual(idsOf(someDetections(0, 1000)));
  });

  test('lets the first copy of a fact stand', async () => {
    const backends = await openMigrated();
    const sink = create(backends);
    const [event] = someDetections(0, 1);
    await sink.write(detections, [
      { ...event, sample_type: 'first' },
      { ...event, sample_type: 'second' },
    ]);
    await sink.write(detections, [{ ...event, sample_type: 'third' }]);
    expect(await read(backends, 'SELECT sample_type')).toEqual([{ sample_type: 'first' }]);
  });

  test('keeps values exact', async () => {
    const backends = await openMigrated();
    const sample_type = "tab\there\nback\\slash \\N \\. '); DROP TABLE x; -- 😀\r";
    const entry = {
      sha1: '0'.repeat(40),
      record_on: 1_772_946_000,
      sample_size: 2n ** 63n - 1n,
      sample_available: false,
      sample_type,
    };
    await create(backends).write(detections, feedEvents([{ ...entry, later: { n: 2n ** 70n, text: sample_type } }]));
    const select =
      "SELECT sha1, record_on, sample_size, sample_available, sample_type, md5, extra->'later'->>'text' AS text, extra::text AS extra";
    expect(await read(backends, select)).toEqual([
      {
        ...entry,
        record_on: new Date('2026-03-08T05:00:00Z'),
        md5: null,
        text: sample_type,
        extra: expect.stringContaining(String(2n ** 70n)),
      },
    ]);
  });
});

describe('the lake', () => {
  test('has typed columns, in a folder for each UTC date', async () => {
    const backends = await openMigrated();
    await lakeSink(backends).write(detections, someDetections(0, 4));
    const folders = (await keysIn(backends.objects, 'lake/')).map((key) => key.replace(/[^/]+\.parquet$/, ''));
    expect(folders).toEqual(['lake/detections/v1/dt=2025-12-31/', 'lake/detections/v1/dt=2026-01-01/']);
    const described = await readLake(backends, 'DESCRIBE SELECT *');
    const time = 'TIMESTAMP WITH TIME ZONE';
    expect(Object.fromEntries(described.map(({ column_name, column_type }) => [column_name, column_type]))).toMatchObject({
      ...{
        event_id: 'VARCHAR',
        sha1: 'VARCHAR',
        md5: 'VARCHAR',
        tags: 'VARCHAR',
        sample_size: 'BIGINT',
        sample_available: 'BOOLEAN',
      },
      ...{ record_on: time, observed_at: time, ingested_at: time },
    });
  });

  test('has statistics by which a reader finds every row, in whichever row group', async () => {
    const backends = await openMigrated();
    const events = someDetections(0, 24_000);
    await lakeSink(backends).write(detections, events);
    const [key] = await keysIn(backends.objects, 'lake/');
    const file = await backends.objects.get(key);
    const groups = parquetMetadata(new Uint8Array(file).buffer).row_groups;
    const unread = (await lakeRows(file)).map(({ sha1 }) => sha1);
    expect(groups).toHaveLength(2);
    for (const { num_rows, columns } of groups) {
      const held = unread.splice(0, Number(num_rows)).sort();
      const { statistics } = columns.find(({ meta_data }) => meta_data.path_in_schema[0] === 'sha1').meta_data;
      expect(statistics).toMatchObject({ min_value: held[0], max_value: held.at(-1) });
    }

    const hashes = events.map(({ sha1 }) => sha1).sort();
    for (const sha1 of [hashes[0], hashes[12_000], hashes.at(-1)])
      expect(await queryLake(backends.objects, 'detections', `SELECT sha1 FROM lake WHERE sha1 = '${sha1}'`)).toEqual([{ sha1 }]);
    expect(idsOf(await readLake(backends, 'SELECT event_id'))).toEqual(idsOf(events));
  });

  test.each(['before the upload', 'between upload and commit'])(
    'holds each event once after a writer died %s, and more arrived',
    async (when) => {
      const backends = await openMigrated();
      const dying = withCreate(backends, async (key, body) => {
        if (when !== 'before the upload') await backends.objects.create(key, body);
        throw new Error('killed');
      });
      await expect(lakeSink(dying).write(detections, someDetections(0, 100))).rejects.toThrow('killed');
      const successor = lakeSink(backends);
      await successor.write(detections, someDetections(50, 150));
      await successor.write(detections, someDetections(0, 50));
      expect(idsOf(await readLake(backends, 'SELECT event_id'))).toEqual(idsOf(someDetections(0, 150)));
    },
  );

  test.each(['kept', 'forgotten'])(
    'gets nothing twice from a paused writer, and loses nothing that only it had, if claims are %s',
    async (claims) => {
      const backends = await openMigrated();
      let wake;
      let paused = false;
      const woken = new Promise((resolve) => (wake = resolve));
      const sleeper = withCreate(
        backends,
        (key, body) => ((paused = true), woken.then(() => backends.objects.create(key, body))),
      );
      const writing = lakeSink(sleeper).write(detections, someDetections(0, 100));
      await expect.poll(() => paused).toBe(true);
      if (claims === 'forgotten') await new LakeClaims(backends.database, owner).forget('lake/');
      await lakeSink(backends).write(detections, someDetections(50, 150));
      wake();
      await writing;
      expect(idsOf(await readLake(backends, 'SELECT event_id'))).toEqual(idsOf(someDetections(0, 150)));
    },
  );

  test('takes an upload whose acknowledgement was lost for its own', async () => {
    const backends = await openMigrated();
    const retrying = withCreate(backends, (key, body) =>
      backends.objects.create(key, body).then(() => backends.objects.create(key, body)),
    );
    await lakeSink(retrying).write(detections, someDetections(0, 100));
    expect(idsOf(await readLake(backends, 'SELECT event_id'))).toEqual(idsOf(someDetections(0, 100)));
  });

  test('is not doubled once its claims are pruned', async () => {
    const backends = await openMigrated();
    await lakeSink(backends).write(detections, someDetections(0, 100));
    await backends.database.query("UPDATE lake_folders SET claimed_at = now() - interval '2 days' WHERE folder LIKE '%2025%'");
    await new LakeClaims(backends.database, owner).forgetIdle();
    expect(await backends.database.query('SELECT count(*) FROM lake_claims')).toEqual([{ count: 50 }]);
    await lakeSink(backends).write(detections, someDetections(0, 150));
    expect(idsOf(await readLake(backends, 'SELECT event_id'))).toEqual(idsOf(someDetections(0, 150)));
  });

  test('is not doubled by a writer that pauses while the claims are forgotten and rebuilt', async () => {
    const backends = await openMigrated();
    const { database } = backends;
    await lakeSink(backends).write(detections, someDetections(0, 100));
    let paused = false;
    async function copy(target, rows) {
      if (paused) return database.copy(target, rows);
      paused = true;
      await new LakeClaims(database, owner).forget('lake/');
      await database.copy(target, rows);
      await lakeSink(backends).write(detections, someDetections(100, 110));
    }
    await lakeSink({ ...backends, database: { ...database, copy } }).write(detections, someDetections(50, 100));
    expect(idsOf(await readLake(backends, 'SELECT event_id'))).toEqual(idsOf(someDetections(0, 110)));
  });

  test('holds a dead letter once, though a fresh database sees it again on another day', async () => {
    const backends = await openMigrated();
    const [letter] = feedEvents(['nonsense']);
    await lakeSink(backends).write(deadLetters, [letter]);
    const { database } = await openMigrated(await freshDatabase());
    await lakeSink({ database, objects: backends.objects }).write(deadLetters, [
      { ...letter, observed_at: '2026-04-01T00:00:00.000Z' },
    ]);
    expect(await queryLake(backends.objects, 'dead_letters', 'SELECT event_id FROM lake')).toHaveLength(1);
  });

  test('is not doubled by a fresh database', async () => {
    const backends = await openMigrated();
    await lakeSink(backends).write(detections, someDetections(0, 100));
    const { database } = await openMigrated(await freshDatabase());
    await lakeSink({ database, objects: backends.objects }).write(detections, someDetections(0, 150));
    expect(idsOf(await readLake(backends, 'SELECT event_id'))).toEqual(idsOf(someDetections(0, 150)));
  });
});
