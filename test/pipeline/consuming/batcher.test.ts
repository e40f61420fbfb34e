import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Batcher } from '../../../src/pipeline/consuming/batcher.js';

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

function setUp(concurrency) {
  const [writes, commits, accepted] = [[], [], []];
  const write = (items) => new Promise((finish, fail) => writes.push({ items: items.flat(), finish, fail }));
  const batcher = new Batcher({ rows: 2, bytes: 100, ageMs: 1000, concurrency }, write);
  const settle = (ms = 0) => vi.advanceTimersByTimeAsync(ms);
  function add(items, bytes = 1) {
    void batcher
      .add(items, { rows: items.length, bytes }, async () => void commits.push(...items))
      .then(() => accepted.push(...items));
    return settle();
  }
  return { batcher, writes, commits, accepted, add, settle };
}

test('a batch is written by rows, by bytes or by age', async () => {
  const { writes, add, settle } = setUp(9);
  await add(['a']);
  await add(['b']);
  await add(['c'], 100);
  await add(['d']);
  for (const { finish } of writes) finish();
  await settle(999);
  expect(writes).toHaveLength(2);
  await settle(1);
  expect(writes.map(({ items }) => items)).toEqual([['a', 'b'], ['c'], ['d']]);
});

test('a full batch waits for a free writer, and holds back its producer', async () => {
  const { writes, accepted, add, settle } = setUp(1);
  await add(['a', 'b']);
  await add(['c', 'd']);
  expect([writes.length, accepted]).toEqual([1, ['a', 'b']]);
  writes[0].finish();
  await settle();
  expect([writes.length, accepted]).toEqual([2, ['a', 'b', 'c', 'd']]);
});

test('nothing is committed before all that came before it is written', async () => {
  const { writes, commits, add, settle } = setUp(2);
  await add(['a', 'b']);
  await add(['c', 'd']);
  writes[1].finish();
  await settle();
  expect(commits).toEqual([]);
  writes[0].finish();
  await settle();
  expect(commits).toEqual(['a', 'b', 'c', 'd']);
});

test('after a write is given up, nothing is committed past it', async () => {
  const { batcher, writes, commits, add } = setUp(2);
  await add(['a', 'b']);
  await add(['c', 'd']);
  writes[0].fail(new Error('closing'));
  writes[1].finish();
  await batcher.finish();
  expect(commits).toEqual([]);
});

test('a batch that is due but not full goes on growing while another is written', async () => {
  const { writes, add, settle } = setUp(2);
  await add(['a', 'b']);
  await add(['c']);
  await settle(1000);
  expect(writes).toHaveLength(1);
  writes[0].finish();
  await settle();
  expect(writes.map(({ items }) => items)).toEqual([['a', 'b'], ['c']]);
});
