import { expect, onTestFinished, test } from 'vitest';
import { detections } from '../../src/records/detection.js';
import { someDetections } from '../support/events.js';
import { lakeRows, parquetOf } from '../support/lake.js';

test('the event loop has a turn between the answers of a thread that is always ahead', async () => {
  const file = await parquetOf(detections, someDetections(0, 1));
  let turn = 0;
  let next = setImmediate(function count() {
    turn++;
    next = setImmediate(count);
  });
  onTestFinished(() => clearImmediate(next));
  const turns = await Promise.all(
    Array.from({ length: 5 }, async () => {
      await lakeRows(file);
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100);
      return turn;
    }),
  );
  expect(new Set(turns).size).toBe(5);
});
