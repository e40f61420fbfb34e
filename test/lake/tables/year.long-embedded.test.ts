import { expect, onTestFinished, test, vi } from 'vitest';
import { keysIn } from '../../support/backends.js';
import { metadataOf, tableFiles, tableIds } from '../../support/tables.js';
import { detectionsOn, idsOf, openLake } from './lake.js';

const HOUR_MS = 3_600_000;

test('after a year of commits a table has a file for each date, a manifest for each month, and few snapshots', async () => {
  const lake = await openLake();
  const { objects } = lake;
  const [start, written] = [Date.parse('2025-01-01'), []];
  vi.useFakeTimers({ toFake: ['Date'], shouldAdvanceTime: true });
  onTestFinished(() => vi.useRealTimers());
  const count = async (folder) => (await keysIn(objects, `iceberg/detections/${folder}/`)).length;
  async function arrive(timeMs) {
    vi.setSystemTime(timeMs);
    const events = detectionsOn(new Date(timeMs).toISOString().slice(0, 10), written.length, written.length + 1);
    written.push(...events);
    await lake.write(events);
    await lake.step();
  }

  const days = Array.from({ length: 365 }, (_, day) => day).filter((day) => day % 7 === 0);
  for (const day of days) for (const hour of [3, 15]) await arrive(start + (24 * day + hour) * HOUR_MS);
  expect((await metadataOf(objects, 'detections')).snapshots).toHaveLength(2);
  expect(await count('metadata')).toBeLessThanOrEqual(52);

  // Then a commit every second, for which the limit on their number applies.
  for (let second = 0; second < 160; second++) await arrive(start + 24 * 365 * HOUR_MS + second * 1000);
  expect((await metadataOf(objects, 'detections')).snapshots).toHaveLength(100);
  expect(await count('metadata')).toBeLessThanOrEqual(150);

  for (const day of [367, 368]) await lake.compact(vi.setSystemTime(start + 24 * day * HOUR_MS));
  expect(await tableIds(objects)).toEqual(idsOf(written));
  expect(await tableFiles(objects, 'detections')).toHaveLength(days.length + 1);
  // Each merged file has its record, and the manifests have their list.
  expect([await count('data'), await count('manifests'), await count('index')]).toEqual([2 * (days.length + 1), 13 + 1, 13]);
});
