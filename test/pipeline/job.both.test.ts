import { expect, onTestFinished, test } from 'vitest';
import { CATALOG } from '../../src/config/catalog.js';
import { configSchema } from '../../src/config/schema.js';
import { startJob, withLease } from '../../src/pipeline/job.js';
import { closeServices, openServices } from '../../src/pipeline/services.js';
import { freshBackends, openMigrated, silentLog } from '../support/backends.js';

async function open() {
  const backends = await openMigrated(await freshBackends());
  const config = configSchema.parse({ takeover: '2s' });
  const services = openServices({ config, catalog: CATALOG, backends, log: silentLog, once: true });
  onTestFinished(() => closeServices(services));
  return { services, database: backends.database, signal: services.shutdown.closing };
}

test('a job goes on after a failure, and a pass is skipped while another process holds its lease', async () => {
  const { services, signal } = await open();
  let steps = 0;
  const step = async () => (++steps === 1 ? Promise.reject(new Error('The first step fails')) : steps < 4);
  await withLease(services, 'count', signal, () => startJob(services, { name: 'Counting', lease: 'count', step }).catchUp());
  expect(steps).toBe(0);
  const job = startJob(services, { name: 'Counting', lease: 'count', everyMs: 10, step });
  await expect.poll(() => steps).toBeGreaterThanOrEqual(4);
  await job.stop();
});

test('a holder that was taken over cannot write, even after its successor has released the lease', async () => {
  const { services, database, signal } = await open();
  expect.assertions(4);
  const hasRun = await withLease(services, 'work', signal, async (lost, lease) => {
    await database.transaction((sql) => lease.renew(sql));
    await expect
      .poll(async () => {
        await database.query("UPDATE work_leases SET leased_until = now() - interval '1 s'");
        return withLease(services, 'work', signal, async () => undefined);
      })
      .toBe(true);
    await expect(database.transaction((sql) => lease.renew(sql))).rejects.toMatchObject({ code: 'lease_lost' });
    await expect.poll(() => lost.aborted).toBe(true);
    lost.throwIfAborted();
  });
  expect(hasRun).toBe(false);
});
