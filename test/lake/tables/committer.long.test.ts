import { cpSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { DuckDBInstance } from '@duckdb/node-api';
import { parquetMetadata } from 'hyparquet';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { DirectoryObjects } from '../../../src/backends/objects/directory.js';
import { sleep } from '../../../src/core/retry.js';
import { Schedule } from '../../../src/lake/tables/schedule.js';
import { readTableStatus } from '../../../src/lake/tables/status.js';
import { optional, text } from '../../../src/records/columns.js';
import { deadLetters } from '../../../src/records/dead-letter.js';
import { detections } from '../../../src/records/detection.js';
import { LakeClaims } from '../../../src/sinks/lake/claims.js';
import { freshDatabase, keysIn, openMigrated, temporaryDirectory } from '../../support/backends.js';
import { feedEvents } from '../../support/events.js';
import { copyLake, lakeRows, queryLake } from '../../support/lake.js';
import { CATALOG_NAME, metadataOf, queryTable, renameAsReleased, tableFiles, tableIds } from '../../support/tables.js';
import { detectionsOn, digestOf, idsOf, openLake, watched } from './lake.js';

const [DAY, OTHER_DAY, TODAY] = ['2026-01-31', '2026-02-01', new Date().toISOString().slice(0, 10)];
const [first, second, late] = [detectionsOn(DAY, 0, 50), detectionsOn(DAY, 50, 80), detectionsOn(DAY, 80, 90)];

const foldersOf = async (objects) =>
  (await tableFiles(objects, 'detections')).map(({ key }) => key.replace(/\/.*dt=(.*)\/.*/, ' $1')).sort();
const operations = async (objects) => (await metadataOf(objects, 'detections')).snapshots.map(({ summary }) => summary.operation);
const forgetClaims = ({ database }) => new LakeClaims(database, { scope: async () => '' }).forget('lake/');
const later = (hours) => vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + hours * 3_600_000, shouldAdvanceTime: true });
const deleteAll = async (objects, folder) => Promise.all((await keysIn(objects, folder)).map((key) => objects.delete(key)));
afterEach(() => vi.useRealTimers());

async function mergedLake(options?) {
  const lake = await openLake(options);
  for (const events of [first, second]) await lake.write(events);
  await lake.compact();
  return lake;
}

test('files are appended at once, a quiet date is merged, and a late file is appended and then merged', async () => {
  const lake = await openLake();
  const { objects } = lake;
  const today = detectionsOn(TODAY, 100, 110);
  for (const events of [first, second, today]) await lake.write(events);
  const contents = async () =>
    Promise.all((await keysIn(objects, 'lake/')).map(async (key) => key + digestOf(await objects.get(key))));
  const written = await contents();
  await lake.commit();
  expect(await foldersOf(objects)).toEqual([`lake ${DAY}`, `lake ${DAY}`, `lake ${TODAY}`]);

  await lake.database.query(
    "UPDATE lake_dates SET changed_at = changed_at - interval '16 minutes', due_at = due_at - interval '16 minutes'",
  );
  await lake.commit();
  expect(await foldersOf(objects)).toEqual([`iceberg ${DAY}`, `lake ${TODAY}`]);
  expect(await contents()).toEqual(written);

  await lake.write([...late, ...first]);
  await lake.commit();
  expect(await foldersOf(objects)).toEqual([`iceberg ${DAY}`, `lake ${DAY}`, `lake ${TODAY}`]);
  await lake.compact();
  expect(await foldersOf(objects)).toEqual([`iceberg ${DAY}`, `lake ${TODAY}`]);
  expect(await tableIds(objects)).toEqual(idsOf(first, second, late, today));
  expect(await operations(objects)).toEqual(['append', 'replace', 'append', 'replace']);
  expect((await metadataOf(objects, 'detections')).properties).toEqual({ 'gc.enabled': 'false' });
  const select = 'FROM lake ORDER BY event_id';
  expect(await queryTable(objects, 'detections', select)).toEqual(await queryLake(objects, 'detections', select));
});

test('today is merged too, once it has many small files', async () => {
  const lake = await openLake();
  for (let number = 0; number < 50; number++) await lake.write(detectionsOn(TODAY, number, number + 1));
  await lake.commit();
  expect(await foldersOf(lake.objects)).toEqual([`iceberg ${TODAY}`]);
});

test('a large date becomes files of the target size, sorted throughout, with a bloom filter on each hash', async () => {
  const lake = await openLake({ file_mb: 1 });
  const events = detectionsOn(DAY, 0, 25_000);
  await lake.write(events);
  await lake.compact();
  const bodies = await Promise.all((await tableFiles(lake.objects, 'detections')).map(({ key }) => lake.objects.get(key)));
  expect(bodies).toHaveLength(3);
  const hashes = (await Promise.all(bodies.map((body) => lakeRows(body)))).flat().map(({ sha1 }) => sha1);
  expect(hashes.join()).toBe(
    events
      .map(({ sha1 }) => sha1)
      .sort()
      .join(),
  );
  for (const { columns } of bodies.flatMap((body) => parquetMetadata(new Uint8Array(body).buffer).row_groups)) {
    const filtered = columns
      .filter(({ meta_data }) => meta_data.bloom_filter_length)
      .map(({ meta_data }) => meta_data.path_in_schema[0]);
    expect(filtered).toEqual(expect.arrayContaining(['sha1', 'sha256', 'md5']));
  }
});

test('a date of very large events is merged', async () => {
  const lake = await openLake({}, deadLetters);
  const letters = feedEvents(Array.from({ length: 4000 }, (_, number) => String(number).padEnd(60_000, 'x')));
  for (let from = 0; from < letters.length; from += 500) await lake.write(letters.slice(from, from + 500));
  await lake.compact();
  expect(await tableFiles(lake.objects, 'dead_letters')).toMatchObject([
    { key: expect.stringMatching(/^iceberg/), record_count: 4000 },
  ]);
});

test('a file with millisecond times and no field ids enters only as a merged copy, and an empty file never', async () => {
  const [lake, other] = [await openLake(), await openLake()];
  await other.write(first);
  const connection = await (await DuckDBInstance.create()).connect();
  await connection.run("SET TimeZone = 'UTC'");
  const [source, path] = [await copyLake(other.objects, 'detections'), join(temporaryDirectory(), 'old')];
  for (const [name, where] of [
    ['old', 'true'],
    ['empty', 'false'],
  ]) {
    await connection.run(
      `COPY (SELECT * EXCLUDE (dt) REPLACE (record_on::TIMESTAMP_MS AS record_on) FROM '${source}/*/*.parquet' WHERE ${where}) TO '${path}' (FORMAT parquet)`,
    );
    await lake.objects.put(`lake/detections/v1/dt=${TODAY}/${name}.parquet`, readFileSync(path));
  }
  await lake.commit();
  expect(await foldersOf(lake.objects)).toEqual([`iceberg ${TODAY}`]);
  const select = 'SELECT event_id, record_on, typeof(record_on) FROM lake ORDER BY 1';
  expect(await queryTable(lake.objects, 'detections', select)).toEqual(await queryLake(other.objects, 'detections', select));
  expect(await readTableStatus(lake.services)).toMatchObject([{ state: 'ok', files: 1, waiting: 0, lake_files: 2 }]);
});

test('a table follows a kind that gains a column, and an older release takes nothing away', async () => {
  const old = await mergedLake();
  const columns = { ...detections.columns, colour: optional(text) };
  const lake = old.with({ kind: { ...detections, columns, fields: [...detections.fields, { name: 'colour', type: 'text' }] } });
  const schemas = async () => (await metadataOf(lake.objects, 'detections')).schemas.map(({ fields }) => fields);
  await lake.write(late.map((event) => ({ ...event, colour: 'red' })));
  await lake.commit();
  const [before, after] = await schemas();
  expect(after.filter(({ name }) => name !== 'colour')).toEqual(before);
  expect(after).toContainEqual({ id: before.length + 1, name: 'colour', type: 'string', required: false });

  await old.compact();
  expect(await readTableStatus(old.services)).toMatchObject([
    { state: 'failing', detail: expect.stringMatching(/colour.*Upgrade/) },
  ]);
  expect(await schemas()).toEqual([before, after]);
  await lake.compact();
  expect(await foldersOf(lake.objects)).toEqual([`iceberg ${DAY}`]);
  expect(
    await queryTable(lake.objects, 'detections', 'SELECT count(*)::int AS all, count(colour)::int AS red FROM lake'),
  ).toEqual([{ all: 90, red: 10 }]);
});

describe('a scan shows each event once', () => {
  const others = detectionsOn(OTHER_DAY, 200, 220);
  const [before, after] = [idsOf(first, second), idsOf(first, second, late, others)];

  /** The next step appends, merges, writes two indexes, deletes files of lake/, and cleans up. */
  async function lakeWithWork() {
    const lake = await mergedLake({ keep_files: '1h' });
    await lake.write([...late, ...others]);
    await lake.database.query('UPDATE lake_tables SET surveyed_at = NULL');
    later(7);
    return lake;
  }

  async function expectToSettle(lake, ids) {
    later(7);
    for (let round = 0; round < 2; round++) await lake.compact().then(() => later(7));
    for (const snapshot of (await metadataOf(lake.objects, 'detections')).snapshots)
      await tableIds(lake.objects, 'detections', snapshot);
    await lake.compact();
    expect(await tableIds(lake.objects)).toEqual(ids);
    expect(await keysIn(lake.objects, 'lake/')).toEqual([]);
    expect(await readTableStatus(lake.services)).toMatchObject([{ state: 'ok', files: 2, rows: ids.length }]);
  }

  test('whichever write the committer dies before', async () => {
    const lake = await lakeWithWork();
    let attempts = 0;
    // Each attempt gets one write further than the last, among the leavings of all earlier ones.
    for (let hasDied = true; hasDied; attempts++) {
      let writes = 0;
      const objects = watched(lake.objects, () => (writes++ < attempts ? undefined : Promise.reject(new Error('killed'))));
      hasDied = await lake
        .with({ objects })
        .step()
        .then(
          () => false,
          ({ message }) => (expect(message).toBe('killed'), true),
        );
      expect([before, after]).toContainEqual(await tableIds(lake.objects));
    }
    expect(attempts).toBeGreaterThan(10);
    await expectToSettle(lake, after);
    expect(await keysIn(lake.objects, 'iceberg/detections/data/')).toHaveLength(4);
  });

  test.each(['parquet', 'index', 'list.avro', 'metadata.json', 'lake/'])(
    'if a committer is paused before its %s while another goes far ahead',
    async (part) => {
      const lake = await lakeWithWork();
      let wake;
      const sleeper = watched(lake.objects, (key) =>
        key.includes(part) && !wake ? new Promise((resolve) => (wake = resolve)) : undefined,
      );
      const stepping = lake
        .with({ objects: sleeper })
        .step()
        .catch((error) => expect(error).toMatchObject({ retryable: true }));
      await expect.poll(() => wake).toBeDefined();
      const more = detectionsOn(DAY, 300, 305);
      await expectToSettle(lake, after);
      await lake.write(more);
      await expectToSettle(lake, [...after, ...idsOf(more)].sort());
      wake();
      await stepping;
      await expectToSettle(lake, [...after, ...idsOf(more)].sort());
    },
  );

  test('while two committers race with a writer', async () => {
    const lake = await openLake();
    const batches = Array.from({ length: 8 }, (_, number) =>
      detectionsOn(number % 2 ? DAY : OTHER_DAY, 10 * number, 10 * number + 10),
    );
    let seen = [];
    for (const batch of batches) {
      const racing = Promise.all([lake.step(), lake.step(), lake.write(batch)]);
      for (const moment of [sleep(30), racing]) {
        await moment;
        const ids = await tableIds(lake.objects);
        expect(ids).toEqual([...new Set([...ids, ...seen])]);
        seen = ids;
      }
    }
    await lake.commit();
    expect(await tableIds(lake.objects)).toEqual(idsOf(...batches));
  });
});

describe('keep_files', () => {
  async function prunedLake() {
    const lake = await mergedLake({ keep_files: '1d' });
    later(25);
    await lake.compact();
    return lake;
  }

  test('deletes a file once it has been merged for that long, and never one that is empty or not merged', async () => {
    const lake = await mergedLake({ keep_files: '1d' });
    const dying = lake.with({ objects: watched(lake.objects, () => Promise.reject(new Error('killed'))) });
    await expect(dying.write(late)).rejects.toThrow('killed');
    later(20);
    await lake.write(late);
    await lake.compact();
    expect(await keysIn(lake.objects, 'lake/')).toHaveLength(4);
    later(5);
    await lake.compact();
    expect(idsOf(await queryLake(lake.objects, 'detections', 'FROM lake'))).toEqual(idsOf(late));
    later(20);
    await lake.compact();
    expect(await keysIn(lake.objects, 'lake/')).toHaveLength(1);
    expect(await tableIds(lake.objects)).toEqual(idsOf(first, second, late));
  });

  test('does not let a fresh database double the events, even with the setting gone', async () => {
    const { database } = await openMigrated(await freshDatabase());
    const lake = (await prunedLake()).with({ database, lake: { keep_files: undefined } });
    for (let round = 0; round < 2; round++) {
      await lake.write([...first, ...late]);
      await lake.commit();
      expect(await tableIds(lake.objects)).toEqual(idsOf(first, second, late));
      await forgetClaims(lake);
    }
  });

  test('does not let the successor of a writer that died after its upload write the events again', async () => {
    const lake = await openLake({ keep_files: '1h' });
    const create = (key, body) => lake.objects.create(key, body).then(() => Promise.reject(new Error('killed')));
    await expect(lake.with({ objects: Object.create(lake.objects, { create: { value: create } }) }).write(first)).rejects.toThrow(
      'killed',
    );
    await lake.compact();
    later(2);
    await lake.compact();
    expect(await keysIn(lake.objects, 'lake/')).toEqual([]);
    for (let round = 0; round < 2; round++) {
      await lake.write([...first, ...late]);
      await lake.commit();
      expect(await tableIds(lake.objects)).toEqual(idsOf(first, late));
      await forgetClaims(lake);
    }
  });

  test.each(['its first try', 'a repeat of a try that succeeded'])(
    'adds nothing from an uploader that was paused before %s',
    async (when) => {
      const lake = await openLake({ keep_files: '1h' });
      let wake;
      async function create(key, body) {
        if (wake) return lake.objects.create(key, body);
        if (when !== 'its first try') await lake.objects.create(key, body);
        await new Promise((resolve) => (wake = resolve));
        return lake.objects.create(key, body);
      }
      const writing = lake.with({ objects: Object.create(lake.objects, { create: { value: create } }) }).write(first);
      await expect.poll(() => wake).toBeDefined();
      await lake.write(first);
      await lake.compact();
      later(2);
      await lake.compact();
      wake();
      await writing;
      await lake.commit();
      expect(await tableIds(lake.objects)).toEqual(idsOf(first));
      expect(await queryLake(lake.objects, 'detections', 'FROM lake')).toEqual([]);
    },
  );

  test('merges a date again, instead of deleting its files, if its merged copy is damaged', async () => {
    const lake = await mergedLake({ keep_files: '1h' });
    const [{ key }] = await tableFiles(lake.objects, 'detections');
    await lake.objects.put(key, (await lake.objects.get(key)).fill(7, 100, 200));
    later(2);
    await lake.compact();
    expect(await keysIn(lake.objects, 'lake/')).toEqual([]);
    expect(await tableIds(lake.objects)).toEqual(idsOf(first, second));
  });

  test.each(['metadata', 'manifests', 'index'])('keeps the merged files of a table that loses its %s', async (folder) => {
    const lake = await prunedLake();
    await deleteAll(lake.objects, `iceberg/detections/${folder}/`);
    await lake.compact();
    await forgetClaims(lake);
    await lake.write([...first, ...late]);
    await lake.commit();
    expect(await tableIds(lake.objects)).toEqual(idsOf(first, second, late));
    expect(await keysIn(lake.objects, `iceberg/detections/${folder}/`)).not.toEqual([]);
  });
});

test('a table whose metadata has the names of an earlier release goes on under a name that Trino takes, with no new data', async () => {
  const lake = await mergedLake();
  const { objects } = lake;
  await renameAsReleased(objects, 'detections');
  const [before, [{ metadata: released }]] = [await metadataOf(objects, 'detections'), await readTableStatus(lake.services)];
  expect(released).toMatch(/\/\d+\.metadata\.json$/);

  await Promise.all([lake.step(), lake.step()]);
  await lake.compact();
  expect(await readTableStatus(lake.services)).toMatchObject([{ state: 'ok', metadata: expect.stringMatching(CATALOG_NAME) }]);
  expect(await metadataOf(objects, 'detections')).toEqual({ ...before, 'last-updated-ms': expect.any(Number) });
  // A catalog may still point at the earlier file.
  const names = async () => (await keysIn(objects, 'iceberg/detections/metadata/')).map((key) => objects.location + key);
  expect(await names()).toEqual([released, expect.stringMatching(CATALOG_NAME)]);

  await lake.write(late);
  await lake.compact();
  expect(await tableIds(objects)).toEqual(idsOf(first, second, late));
  later(7);
  await lake.compact();
  expect((await names()).filter((name) => !CATALOG_NAME.test(name))).toEqual([]);
});

describe('after an accident', () => {
  test.each(['iceberg/', 'iceberg/detections/data/', 'iceberg/detections/metadata/'])(
    'a table that has lost %s is made again from lake/',
    async (folder) => {
      const lake = await mergedLake();
      await deleteAll(lake.objects, folder);
      expect((await readTableStatus(lake.services))[0].state).not.toBe('ok');
      await lake.compact();
      expect(await tableIds(lake.objects)).toEqual(idsOf(first, second));
      expect(await readTableStatus(lake.services)).toMatchObject([{ state: 'ok', files: 1, rows: 80 }]);
    },
  );

  test('a fresh database adds nothing to the table', async () => {
    const lake = (await mergedLake()).with({ database: (await openMigrated(await freshDatabase())).database });
    await lake.commit();
    expect(await operations(lake.objects)).toEqual(['append']);
    expect(await new Schedule(lake.services).tables()).toMatchObject([{ files: 1, rows: 80, waiting: 0 }]);
  });

  test.each(['appended', 'merged'])(
    'the events of a lost file that was %s are in the table once when they are restored',
    async (state) => {
      const lake = await openLake();
      for (const events of [first, second]) await lake.write(events);
      await (state === 'merged' ? lake.compact() : lake.commit());
      await lake.objects.delete((await keysIn(lake.objects, 'lake/'))[0]);
      await forgetClaims(lake);
      await lake.write(first.map((event) => ({ ...event, sample_type: 'restored' })));
      await lake.commit();
      expect(await tableIds(lake.objects)).toEqual(idsOf(first, second));
      expect(await queryTable(lake.objects, 'detections', 'SELECT count(sample_type)::int AS restored FROM lake')).toEqual([
        { restored: 50 },
      ]);
    },
  );

  test.each(['its footer', 'a page'])('a file with damage in %s is named, and holds up no other date', async (where) => {
    const lake = await openLake();
    for (const events of [first, second, detectionsOn(OTHER_DAY, 100, 110)]) await lake.write(events);
    const [key] = await keysIn(lake.objects, 'lake/');
    const body = await lake.objects.get(key);
    await lake.objects.put(key, where === 'a page' ? body.fill(255, 4, 300) : body.subarray(0, -20));
    await lake.compact();
    expect(await foldersOf(lake.objects)).toContain(`iceberg ${OTHER_DAY}`);
    const [{ state, detail }] = await readTableStatus(lake.services);
    expect([state, detail]).toEqual(['failing', expect.stringMatching(new RegExp(`${key} cannot be read.*audit --repair`))]);
  });

  test('a table that is moved with its store gets the new paths', async () => {
    const [from, to] = [temporaryDirectory(), join(temporaryDirectory(), 'a new home')];
    const lake = (await openLake()).with({ objects: new DirectoryObjects(from) });
    await lake.write([...first, ...detectionsOn(TODAY, 100, 110)]);
    await lake.compact();
    cpSync(from, to, { recursive: true });
    rmSync(join(from, 'iceberg'), { recursive: true });
    const moved = lake.with({ objects: new DirectoryObjects(to) });
    await moved.commit();
    expect(await tableIds(moved.objects)).toHaveLength(60);
  });
});
