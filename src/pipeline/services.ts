import { migrate } from '../backends/database/migrate.js';
import type { Backends } from '../backends/index.js';
import type { Catalog } from '../config/catalog.js';
import type { Config } from '../config/index.js';
import type { Log } from '../core/log.js';
import type { Recorder } from '../records/recorder.js';
import { SINK_NAMES } from '../sinks/index.js';
import { backendRetry, outageRetry, type RetryBackend } from './backend-retry.js';
import { Metrics } from './metrics.js';
import { Checkpoints } from './polling/checkpoints.js';
import { openSources, type OpenSources } from './polling/open-sources.js';
import { sharedSlots } from './polling/rate-limits.js';
import { RawArchive } from './publishing/archive.js';
import { Publisher } from './publishing/publisher.js';
import { createRecorder } from './publishing/recorder.js';
import { Shutdown } from './shutdown.js';

/** What the parts of one process share. Commands, routes and the pipeline take this value, or the members that they need. */
export interface Services {
  config: Config;
  catalog: Catalog;
  backends: Backends;
  log: Log;
  /** Whether the process ends when its work is done. Such a process gives up on an outage after `outage_limit`. */
  once: boolean;
  shutdown: Shutdown;
  metrics: Metrics;
  retryBackend: RetryBackend;
  archive: RawArchive;
  publisher: Publisher;
  recorder: Recorder;
  checkpoints: Checkpoints;
  sources: OpenSources;
}

/** Builds the services without connecting to anything. Call `prepareBackends` before publishing, and `closeServices` at the end. */
export function openServices(given: Pick<Services, 'config' | 'catalog' | 'backends' | 'log' | 'once'>): Services {
  const { config, backends, log, once } = given;
  const [shutdown, metrics] = [new Shutdown(), new Metrics()];
  const retryBackend = outageRetry({ shutdown, metrics, log }, { once, limitMs: config.outage_limit * 1000 });
  const base = { ...given, shutdown, metrics, retryBackend, archive: new RawArchive(backends.objects) };
  const publisher = new Publisher(base);
  const recorder = createRecorder(publisher, base);
  const slots = sharedSlots(backends.database);
  const sources = openSources(
    { ...base, recorder },
    {
      slots: (group, intervalMs) => retryBackend('Keeping a rate limit', () => slots(group, intervalMs)),
      onQuotaSpent: (group, cost) => metrics.quotaSpent.inc({ group }, cost),
      onRequest(group, outcome, seconds) {
        metrics.requests.inc({ group, outcome });
        metrics.requestSeconds.observe({ group }, seconds);
      },
    },
  );
  return { ...base, publisher, recorder, sources, checkpoints: new Checkpoints(backends.database, config.takeover) };
}

/** A backend that is down when a single run starts is more likely misconfigured than restarting, so the run fails early. */
const START_PATIENCE_MS = 10_000;

/** Migrates the database, creates the topics and checks the object store. The publisher waits until this has succeeded. */
export async function prepareBackends(services: Services): Promise<void> {
  const { config, catalog, backends, log, once, shutdown, publisher } = services;
  const retryBackend = backendRetry(services, {
    giveUpAfterMs: once ? Math.min(START_PATIENCE_MS, config.outage_limit * 1000) : Infinity,
    signal: shutdown.stopping,
  });
  const applied = await retryBackend('Migrating', () => migrate(backends.database));
  if (applied.length > 0) log.info({ applied }, 'Migrated the database');
  const groups = SINK_NAMES.map((name) => backends.qualify({ name }));
  await retryBackend('Creating the topics', () => backends.topics.ensure(catalog.kinds.map(backends.qualify), groups));
  await retryBackend('Reading the object store', () => backends.objects.get('probe/absent'));
  publisher.open();
}

/** Ends all retries, and closes the sources' connections. The backends stay open for whoever opened them. */
export async function closeServices({ shutdown, sources }: Services): Promise<void> {
  shutdown.close();
  await sources.close();
}
