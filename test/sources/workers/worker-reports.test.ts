import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseMetrics } from '../../../src/api/worker/prometheus.js';
import { checkReport } from '../../../src/api/worker/report-check.js';
import { reconcile } from '../../../src/sources/workers/task-ledger.js';
import { report, reportedFile, reportEvents } from '../../support/events.js';

const seeded = { seed: 20261225, numRuns: 300 };
const fileOf = (classification, file) => reportEvents(report(1, [reportedFile(0, classification, file)])).files[0];

test('hashes are found by name, in any order and case', () => {
  const hashes = Object.entries({ rha0: 'f'.repeat(40), SHA256: 'C'.repeat(64), md5: 'broken', sha1: 'a'.repeat(40) }).map(
    ([name, value]) => ({ name, value }),
  );
  expect(fileOf(undefined, { hashes })).toMatchObject({
    sha1: 'a'.repeat(40),
    sha256: 'c'.repeat(64),
    md5: null,
    hashes: { rha0: 'f'.repeat(40), md5: 'broken' },
  });
});

test.each([
  [0, 'unknown'],
  [1, 'known'],
  ['GOODWARE', 'known'],
  [2, 'suspicious'],
  ['Malicious', 'malicious'],
  ['something new', 'unknown'],
])('the classification %s is the verdict %s, and is kept', (classification, verdict) => {
  expect(fileOf({ classification })).toMatchObject({ verdict, classification: String(classification) });
});

test('an older report names its threat in the scan that agrees with its verdict', () => {
  const scan_results = [
    { classification: 0, result: 'OneEngine.Gen' },
    { classification: 3, result: 'Overruled', ignored: true },
    { classification: 3, result: 'Win32.Trojan.Example' },
  ];
  expect(fileOf({ classification: 3, scan_results }).threat_name).toBe('Win32.Trojan.Example');
  expect(fileOf({ classification: 3, result: 'Named', scan_results }).threat_name).toBe('Named');
  expect(fileOf({ classification: 0, scan_results }).threat_name).toBeNull();
});

test('a bad file or task is a dead letter, and the rest of its page goes on', () => {
  const { tasks, files, deadLetters } = reportEvents([
    report(1, [reportedFile(0), 'nonsense', reportedFile(1, { classification: 2 })], { later: 1 }),
    { task_id: 2 },
  ]);
  expect(tasks).toMatchObject([{ verdict: 'suspicious', file_count: 2, extra: { later: 1 } }]);
  expect([files.map(({ is_submitted }) => is_submitted), deadLetters.length]).toEqual([[true, false], 2]);
});

test('the same report is the same events, whenever it comes and however its keys are ordered', () => {
  const ids = (custom_data, at) =>
    Object.values(reportEvents(report(1, undefined, { custom_data }), undefined, at))
      .flat()
      .map(({ event_id }) => event_id);
  expect(ids({ a: 1, b: 2 }, '2026-01-01T00:00:00.000Z')).toEqual(ids({ b: 2, a: 1 }, '2026-06-01T00:00:00.000Z'));
});

test('reports are fetched in the order in which they will expire, and those that have failed come last', () => {
  const listed = [
    { key: 'new', processed: 9 },
    { key: 'bad', processed: 1 },
    { key: 'stored', processed: 1 },
    { key: 'queued', processed: null },
    { key: 'old', processed: 2 },
    { key: 'fetched', processed: 3 },
  ];
  expect(reconcile({ bad: 'failed', gone: 'due', fetched: 'fetched', done: 'fetched' }, listed, new Set(['stored']), 10)).toEqual(
    {
      wanted: ['old', 'new', 'gone', 'bad'],
      tasks: { bad: 'failed', gone: 'due', old: 'due', new: 'due', fetched: 'fetched', queued: { queued_at: 10 } },
    },
  );
});

test('the limit on nesting counts brackets, and not text that looks like them', async () => {
  const nested = (levels, text) => Buffer.from(`${'['.repeat(levels)}${JSON.stringify(text)}${']'.repeat(levels)}`);
  const property = fc.asyncProperty(fc.string({ unit: fc.constantFrom(...'[{"\\]}é') }), async (text) => {
    await expect(checkReport(nested(100, text))).resolves.toBeDefined();
    await expect(checkReport(nested(101, text))).rejects.toMatchObject({ code: 'too_large' });
  });
  await fc.assert(property, seeded);
});

test('metrics are read with any text in their labels', () => {
  const property = fc.property(
    fc.string({ unit: fc.constantFrom(...'a ,"\\\n{}=#n') }),
    fc.constantFrom('1', '-1.5e+09', 'NaN', '+Inf'),
    (text, value) => {
      const escaped = text.replace(/["\\]/g, '\\$&').replaceAll('\n', '\\n');
      expect(parseMetrics(`# HELP a b\r\nbare 7\r\na:b{z="${escaped}",job="x",} ${value} 1767225600000\nbroken{ 1\n`)).toEqual({
        samples: [
          { name: 'bare', labels: {}, value: '7' },
          { name: 'a:b', labels: { job: 'x', z: text }, value },
        ],
        unreadable: ['broken{ 1'],
      });
    },
  );
  fc.assert(property, seeded);
  expect(() => parseMetrics('<html>Log in</html>')).toThrow('no metrics');
});

test('a page full of invalid entries is a hundred dead letters, and its valid ones still land', () => {
  const junk = Array.from({ length: 20_000 }, () => ({}));
  const { tasks, files, deadLetters } = reportEvents([report(1, [...junk, reportedFile(0)]), ...junk, report(2)]);
  expect([tasks.length, files.length, deadLetters.length]).toEqual([2, 2, 100]);
  expect(deadLetters.at(-1).reason).toContain('100 or more invalid entries');
});
