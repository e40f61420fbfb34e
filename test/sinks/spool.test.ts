import { mkdirSync, readdirSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { detections } from '../../src/records/detection.js';
import { deleteAbandonedScratch } from '../../src/core/scratch.js';
import { Spool } from '../../src/sinks/spool.js';
import { temporaryDirectory } from '../support/backends.js';
import { someDetections } from '../support/events.js';
import { lakeRows, parquetOf } from '../support/lake.js';

test('a spool leaves no file, whatever its directory is called, and one that a dead process left is deleted', async () => {
  const directory = join(temporaryDirectory(), "it's a=1 [x]*");
  mkdirSync(directory);
  vi.stubEnv('TMPDIR', directory);
  expect(await lakeRows(await parquetOf(detections, someDetections(0, 1)))).toHaveLength(1);
  await expect(parquetOf(detections, [{ record_on: 'soon' }])).rejects.toMatchObject({ code: 'unstorable' });
  expect(readdirSync(directory)).toEqual([]);

  for (const name of ['threatweir-spool-new', 'threatweir-spool-old', 'other']) mkdirSync(join(directory, name));
  for (const name of ['threatweir-spool-old', 'other']) utimesSync(join(directory, name), 0, 0);
  vi.setSystemTime(Date.now() + 7_200_000);
  await deleteAbandonedScratch();
  expect(readdirSync(directory)).toEqual(['other', 'threatweir-spool-new']);
});

test('a spool that cannot be written is an outage that names the remedy', async () => {
  vi.stubEnv('TMPDIR', join(temporaryDirectory(), 'missing'));
  await expect(parquetOf(detections, someDetections(0, 1))).rejects.toMatchObject({
    code: 'unavailable',
    details: { remedy: expect.stringContaining('TMPDIR') },
  });
});

test('DuckDB has a memory limit, and fetches no extension', async () => {
  const names = ['memory_limit', 'autoinstall_known_extensions', 'autoload_known_extensions'];
  const settings = await Spool.of([], (spool) =>
    spool.query(`SELECT unnest([${names.map((name) => `current_setting('${name}')::text`)}])`),
  );
  expect(settings).toEqual(['488.2 MiB', 'false', 'false']);
});
