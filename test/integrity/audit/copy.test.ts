import { expect, test } from 'vitest';
import { copyOf } from '../../../src/integrity/audit/copy.js';
import { detections } from '../../../src/records/detection.js';
import { someDetections } from '../../support/events.js';
import { lakeRows, parquetOf } from '../../support/lake.js';

test('200 zeroed bytes are noticed wherever they are in a lake file', async () => {
  const events = someDetections(0, 200).filter(({ record_on }) => record_on < '2026');
  const file = await parquetOf(detections, events);
  const read = async (bytes, limitMs?) =>
    (await lakeRows(bytes, limitMs)).map((row) => copyOf(detections, row, 'lake').checksums).join();
  const sound = events.map((event) => copyOf(detections, event, 'archive').checksums).join();
  expect(await read(file)).toBe(sound);
  const unnoticed = [];
  for (let at = 0; at + 200 <= file.length; at += 199) {
    if ((await read(Buffer.from(file).fill(0, at, at + 200), 700).catch(() => 'unreadable')) === sound) unnoticed.push(at);
  }
  expect(unnoticed).toEqual([]);
});
