import { expect, test } from 'vitest';
import { DAY, HOUR } from '../../../src/core/time.js';
import { wasCancelled } from '../../../src/sources/workers/task-ledger.js';

test("a task that was seen queued while its Worker's clock was far ahead does not pass for cancelled", () => {
  expect([5, 30 * DAY].map((ahead) => wasCancelled({ queued_at: 1000 + ahead }, 1000, HOUR))).toEqual([true, false]);
});
