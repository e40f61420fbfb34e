import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { createLog } from '../../../src/core/log.js';
import { Backlog } from '../../../src/pipeline/backlog.js';

const setOf = (pages, bytes = 1) => ({ source: 'a', stream: 'b', pages: Array(pages).fill({ body: Buffer.alloc(bytes) }) });

function backlogOf(publish = async () => {}) {
  const published = [];
  const backlog = new Backlog((key, set) => publish().then(() => published.push([key, !!set])), createLog('silent'));
  return { backlog, published };
}

beforeEach(() => vi.useFakeTimers({ toFake: ['performance'] }));
afterEach(() => vi.useRealTimers());

test('a report that comes alone is published at once', async () => {
  const { backlog, published } = backlogOf();
  backlog.add('alone', setOf(1));
  await backlog.settled();
  expect(published).toEqual([['alone', true]]);
});

test('in a rush publishing waits for a lull, and no set waits for more than 30 s', async () => {
  const { backlog, published } = backlogOf();
  backlog.add('first', setOf(16));
  vi.advanceTimersByTime(30_000);
  backlog.add('second', setOf(16));
  await expect.poll(() => published).toEqual([['first', true]]);
  expect(backlog.has('second')).toBe(true);
  vi.advanceTimersByTime(250);
  await backlog.settled();
  expect(published.map(([key]) => key)).toEqual(['first', 'second']);
});

test('what does not fit in memory keeps its turn, and is read from the archive', async () => {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  const { backlog, published } = backlogOf(() => opened);
  for (const key of ['a', 'b', 'c']) backlog.add(key, setOf(1, 40_000_000));
  open();
  await backlog.settled();
  expect(Object.fromEntries(published)).toEqual({ a: true, b: true, c: false });
});
