import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Cloud } from '../../../src/api/cloud/cloud.js';
import { ManagementApi } from '../../../src/api/cloud/management.js';
import { cloudOptions } from '../../../src/api/options.js';
import { readUsage } from '../../../src/api/cloud/usage-documents.js';
import * as retry from '../../../src/core/retry.js';
import { compare } from '../../../src/sources/changes.js';
import { simulate } from '../../support/simulator.js';

test('no minute holds more than 12 management requests, and the first few do not wait', async () => {
  const waits = { nowMs: 0 };
  vi.spyOn(retry, 'sleep').mockImplementation(async (ms) => void (waits.nowMs += ms));
  const { settings } = await simulate();
  let freeAt = 0;
  const slots = async (_, intervalMs) => (freeAt = Math.max(freeAt, waits.nowMs) + intervalMs) - intervalMs - waits.nowMs;
  const cloud = new Cloud(cloudOptions.parse({ ...settings, proxy: 'none' }), { slots });
  onTestFinished(() => cloud.close());
  const times = [];
  for (let count = 0; count < 40; count++) {
    if (count === 20) waits.nowMs += 100_000;
    await new ManagementApi(cloud).company();
    times.push(waits.nowMs);
  }
  expect(times[4]).toBe(0);
  expect(
    Math.max(...times.map((from) => times.filter((time) => time >= from && time <= from + 60_000).length)),
  ).toBeLessThanOrEqual(12);
});

test('whatever crashes and clocks do, the newest version is the last one seen, and none is published twice in a row', () => {
  const poll = fc.record({
    value: fc.nat(2),
    nowMs: fc.nat(5),
    crash: fc.constantFrom('before publishing', 'after publishing', 'never'),
  });
  const property = fc.property(fc.array(poll), fc.nat(2), (polls, last) => {
    let cursor = [];
    const events = new Map();
    for (const { value, nowMs, crash } of [...polls, { value: last, nowMs: 0, crash: 'never' }]) {
      const { changed, before, after } = compare(cursor, new Map([['day', value]]), nowMs);
      if (crash !== 'before publishing') for (const [, at] of changed) events.set(at, events.get(at) ?? value);
      cursor = crash === 'never' ? after : before;
    }
    const series = [...events].sort().map(([, value]) => value);
    expect(series.at(-1)).toBe(last);
    if (polls.every(({ crash }) => crash !== 'before publishing'))
      expect(series.filter((value, index) => value === series[index - 1])).toEqual([]);
  });
  fc.assert(property, { seed: 5, numRuns: 500 });
});

const read = (content, to = '2026-03-02') => readUsage({ body: Buffer.from(content) }, { period: 'day', from: '2026-03-01', to });

test('usage is read in either form, exactly, with one figure for each code', () => {
  const entries =
    '[{"product": "TCA-0207-URL Upload", "number_of_queries": 9007199254740993}, {"product": "TCA-0207-URL", "number_of_queries": 1, "new": 2}]';
  const day = `{"date": "2026-03-01", "usage_report": ${entries}}`;
  const expected = [{ product_code: 'TCA-0207-URL', product_name: 'Upload', queries: 9007199254740994n, used_bytes: null }];
  expect(read(`{"rl": ${day}}`, '2026-03-01').get('2026-03-01').value).toMatchObject(expected);
  expect([...read(`{"rl": {"usage_reports": [${day}]}}`).values()]).toMatchObject([{ value: expected }, { value: [] }]);
  expect(() => read(`{"rl": ${day}}`)).toThrow('no usage_reports');
  expect(() => read(`{"rl": {"usage_reports": [{"date": "2026-03-09"}]}}`)).toThrow('not asked for');
  expect(() => read('{"rl": {"usage_reports": [], "errors": [{"message": "down"}]}}')).toThrow('down');
});
