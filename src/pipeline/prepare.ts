import { migrate } from '../backends/database/migrate.js';
import { probeObjects } from '../backends/objects/probe.js';
import { schemaOf } from '../views/schema.js';
import { backendRetry } from './backend-retry.js';
import { checkBeforeUpgrade, joinDeployment } from './deployment/agreement.js';
import type { Services } from './services.js';

/** A backend that is down when a single run starts is more likely misconfigured than restarting, so the run fails early. */
const START_PATIENCE_MS = 10_000;

/** Migrates the database, checks the object store, and joins the deployment. The publisher waits until this has succeeded. */
export async function prepareBackends(services: Services): Promise<void> {
  const { config, backends, log, once, shutdown, publisher } = services;
  const retryBackend = backendRetry(services, {
    giveUpAfterMs: once ? Math.min(START_PATIENCE_MS, config.outage_limit * 1000) : Infinity,
    signal: shutdown.stopping,
  });
  const applied = await retryBackend('Migrating', () =>
    checkBeforeUpgrade(services).then(() => migrate(backends.database, schemaOf(services.catalog.kinds))),
  );
  if (applied.length > 0) log.info({ applied }, 'Migrated the database');
  await retryBackend('Checking the object store', () => probeObjects(backends.objects));
  await retryBackend('Joining the backends', () => joinDeployment(services));
  publisher.open();
}
