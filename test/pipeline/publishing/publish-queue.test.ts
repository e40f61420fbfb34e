import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { createLog } from '../../../src/core/log.js';
import { PublishQueue } from '../../../src/pipeline/publishing/publish-queue.js';

const setOf = (pages, bytes = 1) => ({ source: 'a', stream: 'b', pages: Array(pages).fill({ body: Buffer.alloc(bytes) }) });

function queueOf(publish = async () => {}) {
  const published = [];
  const groups = [];
  async function publishAll(sets) {
    await publish();
    groups.push(sets.map(({ key }) => key).join(''));
    published.push(...sets.map(({ key, set }) => [key, !!set]));
  }
  return { queue: new PublishQueue(publishAll, createLog('silent')), published, groups };
}

beforeEach(() => vi.useFakeTimers({ toFake: ['performance'] }));
afterEach(() => vi.useRealTimers());

test('a report that comes alone is published at once', async () => {
  vi.useFakeTimers();
  const { queue, published } = queueOf();
  queue.add('alone', setOf(1));
  await vi.advanceTimersByTimeAsync(0);
  expect(published).toEqual([['alone', true]]);
});

test('during a burst publishing waits for a pause, and no set waits for more than 30 s', async () => {
  const { queue, published } = queueOf();
  queue.add('first', setOf(16));
  vi.advanceTimersByTime(30_000);
  queue.add('second', setOf(16));
  await expect.poll(() => published).toEqual([['first', true]]);
  expect(queue.has('second')).toBe(true);
  vi.advanceTimersByTime(250);
  await queue.settled();
  expect(published.map(([key]) => key)).toEqual(['first', 'second']);
});

test('what does not fit in memory keeps its turn, and is read from the archive', async () => {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  const { queue, published } = queueOf(() => opened);
  for (const key of ['a', 'b', 'c']) queue.add(key, setOf(1, 40_000_000));
  open();
  await queue.settled();
  expect(Object.fromEntries(published)).toEqual({ a: true, b: true, c: false });
});

test('sets that have to wait are published together, up to a size, and none joins a group whose turn has come', async () => {
  const { queue, groups } = queueOf();
  for (const key of 'abcdefgh') queue.add(key, setOf(1, 300_000));
  await queue.settled();
  queue.add('i', setOf(1));
  await queue.settled();
  expect(groups).toEqual(['a', 'b', 'c', 'd', 'efg', 'h', 'i']);
});
