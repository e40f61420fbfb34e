import { expect, test } from 'vitest';
import { sharedSlots } from '../../../src/pipeline/polling/rate-limits.js';
import { Checkpoints } from '../../../src/pipeline/polling/checkpoints.js';
import { freshDatabase, openMigrated } from '../../support/backends.js';

const id = { source: 'family_feed', stream: 'Examplebot' };
const step = (cursor) => ({ pages: [], cursor, position: 1000 });

const owner = { scope: async () => '' };

test('a process that has lost its lease cannot move the cursor', async () => {
  const { database } = await openMigrated(await freshDatabase());
  const streams = new Checkpoints(database, owner, 60);
  const paused = await streams.acquire(id, 'first');
  await streams.save(paused, step({ token: 2n ** 64n }), 1);
  expect(await streams.acquire(id, 'second')).toBe('held');

  await database.query("UPDATE streams SET leased_until = now() - interval '1 s'");
  const successor = await streams.acquire(id, 'second');
  expect(successor.cursor).toEqual({ token: 2n ** 64n });
  await expect(streams.save(paused, step('stale'), 1)).rejects.toMatchObject({ code: 'lease_lost' });
  await expect(paused.lease.renew()).rejects.toMatchObject({ code: 'lease_lost' });

  await streams.finish(successor, 'second', null);
  expect(await streams.acquire(id, 'second')).toBe('served');
  expect(await streams.acquire(id, 'third')).toMatchObject({ cursor: { token: 2n ** 64n } });
});

test('processes that share a database share its rate limits', async () => {
  const { database } = await openMigrated(await freshDatabase());
  const hour = 3_600_000;
  const waits = await Promise.all(['feed', 'feed', 'feed', 'other'].map((group) => sharedSlots(database)(group, hour)));
  expect(waits.map((ms) => Math.abs(Math.round(ms / hour))).sort()).toEqual([0, 0, 1, 2]);
});

test("neither a lease nor a rate limit waits for a database's clock that was set back", async () => {
  const { database } = await openMigrated(await freshDatabase());
  const [streams, slots] = [new Checkpoints(database, owner, 60), sharedSlots(database)];
  await streams.acquire(id, 'first');
  await slots('feed', 1000);
  await database.script(`
    UPDATE streams SET leased_until = leased_until + interval '1 h'; UPDATE rate_limits SET free_at = free_at + interval '1 h'`);
  expect(await streams.abandoned()).toMatchObject([id]);
  expect(await streams.acquire(id, 'second')).toMatchObject({ fence: 2 });
  expect(await slots('feed', 1000)).toBeLessThanOrEqual(0);
});

test('a step counts once however often it is saved, and a successor numbers its steps above one that was only archived', async () => {
  const { database } = await openMigrated(await freshDatabase());
  const streams = new Checkpoints(database, owner, 60);
  await streams.restore({ ...id, cursor: 'ahead', records: 0, sequence: 2 * Date.now() }, false);
  const first = await streams.acquire(id, 'first');
  first.sequence++;
  await streams.save(first, step('next'), 5);
  await streams.save(first, step('next'), 5);
  expect(await streams.states()).toMatchObject([{ records: 5 }]);
  await streams.finish(first, 'first', null);
  expect((await streams.acquire(id, 'second')).sequence).toBe(first.sequence + 1);
});
