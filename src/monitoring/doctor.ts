import { pendingMigrations } from '../backends/database/migrate.js';
import { probeObjects } from '../backends/objects/probe.js';
import { describeDurability } from '../backends/topics/durability.js';
import type { Destination } from '../config/destinations.js';
import { explain } from '../core/failure.js';
import { withTimeout } from '../core/retry.js';
import { openReceiver } from '../destinations/receivers/index.js';
import { openSources } from '../pipeline/polling/open-sources.js';
import type { Services } from '../pipeline/services.js';

export interface CheckResult {
  check: string;
  state: 'ok' | 'failing';
  detail: string;
}

/** Runs the checks concurrently, each for at most `limitMs`. If a check resolves to text, that text becomes its `detail`. */
export function runChecks(checks: Record<string, () => Promise<unknown>>, limitMs: number): Promise<CheckResult[]> {
  return Promise.all(
    Object.entries(checks).map(([check, run]) =>
      withTimeout(limitMs, 'The check', run()).then(
        (found): CheckResult => ({ check, state: 'ok', detail: typeof found === 'string' ? found : '' }),
        (error: unknown): CheckResult => ({ check, state: 'failing', detail: explain(error) }),
      ),
    ),
  );
}

const CHECK_LIMIT_MS = 60_000;

async function checkDestination({ config, backends }: Services, destination: Destination): Promise<string> {
  const receiver = openReceiver(destination, { intel: config.intel, database: backends.database, hooks: {} });
  return receiver.check().finally(() => receiver.close());
}

/** Tries every connection that the config names, each once. */
export async function checkConnections(services: Services): Promise<CheckResult[]> {
  const { config, catalog } = services;
  const { database, topics, objects, qualify } = services.backends;
  const { postgres, kafka, s3, data_dir } = config;
  const cloud = config.cloud && { ...config.cloud, retries: 0 };
  const workers = config.workers.map((worker) => ({ ...worker, retries: 0 }));
  // These sources do not retry, and keep their rate limits out of the database, which may be down or not migrated.
  const configured = openSources({ ...services, config: { ...config, cloud, workers } });
  const results = await runChecks(
    {
      async database() {
        const pending = await pendingMigrations(database);
        return `${postgres ? 'PostgreSQL' : `PGlite in ${data_dir}`}; ${pending.length > 0 ? '`run` will migrate it' : 'migrated'}`;
      },
      async topics() {
        if (!kafka) return 'In the database';
        const partitions = Object.keys(await topics.endOffsets(catalog.kinds.map(qualify))).length;
        const durability = await describeDurability(services.backends.userTopics, catalog.kinds.map(qualify));
        return `Kafka; ${partitions > 0 ? `${partitions} partitions` : '`run` will create the topics'}${durability}`;
      },
      async objects() {
        await probeObjects(objects);
        await objects.list('probe/')[Symbol.asyncIterator]().next();
        return `${s3 ? `S3 bucket ${s3.bucket}` : `A directory in ${data_dir}`}; can write, read, list and delete`;
      },
      ...Object.fromEntries([...configured.polled.values()].flatMap(({ checks }) => Object.entries(checks))),
      ...Object.fromEntries(config.destinations.map((one) => [`destination ${one.name}`, () => checkDestination(services, one)])),
    },
    CHECK_LIMIT_MS,
  );
  await configured.close();
  return results;
}
