import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { Readers } from '../../src/server/readers.js';

/** Readers with one connection, on a database whose statements run until the test finishes them. */
function oneConnection() {
  vi.useFakeTimers();
  const started = [];
  let finishPresent;
  const query = (statement) => new Promise((resolve) => (started.push(statement), (finishPresent = () => resolve(statement))));
  const refusals = [];
  const share = { connections: 1, queue: 2, limitMs: 1000, exclusive: false, onRefusal: (reason) => refusals.push(reason) };
  const readers = new Readers({ withTimeLimit: () => ({ query }) }, share);
  const finish = () => (finishPresent(), vi.advanceTimersByTimeAsync(1));
  const ask = (...statements) =>
    readers
      .answer(async (database) => {
        for (const statement of statements) await database.query(statement);
      })
      .catch(({ code }) => code);
  return { readers, started, refusals, finish, ask };
}

test('a request that has begun goes before those that came later', async () => {
  const { started, finish, ask } = oneConnection();
  for (const name of ['a', 'b', 'c']) {
    void ask(`${name}1`, `${name}2`);
    await vi.advanceTimersByTimeAsync(1);
  }
  for (let count = 0; count < 6; count++) await finish();
  expect(started.indexOf('a2')).toBeLessThan(started.indexOf('c1'));
  expect(started).toHaveLength(6);
});

test('a late request runs nothing more, but its statement keeps the connection; a stream that has begun waits', async () => {
  const { readers, started, refusals, finish, ask } = oneConnection();
  const stream = readers.forStream();
  await Promise.all([stream.query('first page'), finish()]);
  const answers = Promise.all([ask('slow', 'never'), ask('never'), ask('never'), ask('never')]);
  const secondPage = stream.query('second page');
  await vi.advanceTimersByTimeAsync(5000);
  expect(await answers).toEqual(Array(4).fill('overloaded'));
  expect(started).toEqual(['first page', 'slow']);
  await finish();
  await finish();
  expect(await secondPage).toBe('second page');
  expect(started).toEqual(['first page', 'slow', 'second page']);
  expect(refusals).toEqual(['busy', 'time_limit', 'time_limit', 'time_limit']);
});

test("on PGlite the pipeline's turn after a slow statement begins once the database has recovered", async () => {
  let recoveredAt;
  async function query(statement) {
    await recoveredAt;
    if (statement !== 'slow') return performance.now();
    await sleep(100);
    recoveredAt = sleep(300).then(() => performance.now());
  }
  const share = { connections: 1, queue: 2, limitMs: 100, exclusive: true };
  const stream = new Readers({ withTimeLimit: () => ({ query }) }, share).forStream();
  await stream.query('first');
  await stream.query('slow');
  expect((await stream.query('next')) - (await recoveredAt)).toBeGreaterThan(50);
});

test('a burst is refused past the queue, also if none of its requests has sent a statement yet', async () => {
  const { readers, refusals, finish } = oneConnection();
  const lateStarter = async (database) => database.query(await Promise.resolve('statement'));
  const answers = Promise.all(Array.from({ length: 5 }, () => readers.answer(lateStarter).catch(({ code }) => code)));
  await vi.advanceTimersByTimeAsync(1);
  expect(refusals).toEqual(['busy', 'busy']);
  for (let count = 0; count < 3; count++) await finish();
  expect(await answers).toEqual(['statement', 'statement', 'statement', 'overloaded', 'overloaded']);
});
