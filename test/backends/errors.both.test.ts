import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { DirectoryObjects } from '../../src/backends/objects/directory.js';
import { errorCode, isBug } from '../../src/core/failure.js';
import { createLog } from '../../src/core/log.js';
import { freshBackends, freshDatabase, open, openMigrated, temporaryDirectory } from '../support/backends.js';

const rejection = (work) => work.then(expect.unreachable, (error) => error);
const outage = { code: 'unavailable', retryable: true, cause: expect.any(Error) };

function throwBug() {
  throw new TypeError('our mistake');
}

test('an SQL error is a retryable Failure with its SQLSTATE, and a bug passes through', async () => {
  const { database } = await open(await freshDatabase());
  const error = await rejection(database.query('SELECT 1 / 0'));
  expect(error).toMatchObject({ code: 'query_failed', retryable: true, message: 'division by zero', cause: { code: '22012' } });
  expect(errorCode(error)).toBe('22012');
  expect(await rejection(database.transaction(throwBug))).toBeInstanceOf(TypeError);
});

test('a directory that cannot be written is an outage, with its system code', async () => {
  const root = join(temporaryDirectory(), 'file');
  writeFileSync(root, '');
  const error = await rejection(new DirectoryObjects(root).put('raw/a', Buffer.from('a')));
  expect([error, errorCode(error)]).toMatchObject([outage, 'ENOTDIR']);
});

test('a bug in a call to a backend is not described as an outage', async () => {
  const { objects, topics, qualify } = await openMigrated();
  const topic = qualify({ name: 'events' });
  await topics.ensure([topic], []);
  const message = Object.defineProperty({ key: 'a', value: 'b' }, 'partition', { get: throwBug, enumerable: true });
  expect(isBug(await rejection(topics.publish(topic, [message])))).toBe(true);
  expect(isBug(await rejection(objects.get({ toString: throwBug })))).toBe(true);
});

test('a batch whose subscriber has a bug is delivered again, and the bug is logged once', async () => {
  const lines = [];
  const settings = await freshBackends();
  const { topics, qualify } = await open(settings, createLog('error', { write: (line) => lines.push(JSON.parse(line)) }));
  const [topic, group] = [qualify({ name: 'events' }), qualify({ name: 'readers' })];
  await topics.ensure([topic], [group]);
  await topics.publish(topic, [{ key: 'a', value: 'b' }]);
  let deliveries = 0;
  const consumer = topics.consume(group, [topic], { onBatch: async (batch) => (++deliveries < 3 ? throwBug() : batch.commit()) });
  await expect.poll(() => topics.lag(group, [topic])).toEqual({ [topic]: 0 });
  await consumer.stop();
  expect(lines).toMatchObject([{ bug: true, stack: expect.stringContaining('at throwBug') }]);
});
