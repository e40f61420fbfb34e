// Opens what a command works on: the config, the log and the backends.
import { migrate, pendingMigrations } from '../backends/database/migrate.js';
import { openBackends } from '../backends/index.js';
import { CATALOG } from '../config/catalog.js';
import { loadConfig } from '../config/index.js';
import { Failure } from '../core/failure.js';
import type { History } from '../lake/history/past.js';
import { Deployment } from '../pipeline/deployment/deployment.js';
import { ReadGuard } from '../pipeline/deployment/read-guard.js';
import type { Services } from '../pipeline/services.js';
import { schemaOf } from '../views/schema.js';
import type { Cli } from './cli.js';

type Settings = Pick<Services, 'config' | 'catalog' | 'log'>;

/** The part of the services that is quick to open, and is enough for a command that only reads. */
export type Context = Settings & Pick<Services, 'backends' | 'deployment'>;

export function readSettings(cli: Cli): Settings {
  const { catalog = CATALOG } = cli;
  const options = cli.globalOptions();
  const config = loadConfig(options.config, process.env, catalog);
  return { config, catalog, log: cli.openLog(options.logLevel ?? config.log_level) };
}

export async function withBackends(settings: Settings, work: (context: Context) => Promise<void>): Promise<void> {
  const backends = await openBackends(settings.config, settings.log);
  try {
    await work({ ...settings, backends, deployment: new Deployment(backends, settings.config) });
  } finally {
    await backends.close();
  }
}

/** Migrates an embedded database. A Postgres server is only checked, since it is migrated only when the user asks. */
async function requireSchema({ config, catalog, backends: { database } }: Context): Promise<void> {
  const schema = schemaOf(catalog.kinds);
  if (!config.postgres) await migrate(database, schema);
  else if ((await pendingMigrations(database, schema)).length > 0) {
    throw new Failure('refused', 'The database is not migrated', { remedy: 'Run `threatweir migrate`, or `threatweir run`.' });
  }
}

/** Runs a command that reports on the database, and so must work even while that is behind the archive. */
export function withSchema(cli: Cli, work: (context: Context) => Promise<void>): Promise<void> {
  return withBackends(readSettings(cli), async (context) => {
    await requireSchema(context);
    await work(context);
  });
}

/** Runs a command that reads the tables. It is refused while the database is behind the archive. */
export function withTables(cli: Cli, work: (context: Context) => Promise<void>): Promise<void> {
  return withSchema(cli, async (context) => {
    await new ReadGuard(context.backends, context.deployment, context.log).admit();
    await work(context);
  });
}

/** The search of the lake for one command. */
export async function openHistory(context: Context): Promise<History> {
  const { LakeHistory } = await import('../lake/history/history.js');
  return new LakeHistory(context, context.catalog.kinds).open(context.backends.database);
}

/** Runs `work` with all the services. The backends are not yet migrated or checked. `once` is as in `Services`. */
export async function withServices(context: Context, work: (services: Services) => Promise<void>, once = true): Promise<void> {
  const { openServices, closeServices } = await import('../pipeline/services.js');
  const { labelReader } = await import('../billing/labels.js');
  const services = openServices({ ...context, once, claimedLabels: labelReader(context.config) });
  await work(services).finally(() => closeServices(services));
}

/** Opens the backends, and runs `work` as `withServices` does. */
export function withUnchecked(cli: Cli, work: (services: Services) => Promise<void>): Promise<void> {
  return withBackends(readSettings(cli), (context) => withServices(context, work));
}

/** Runs a command that writes to the backends. They are migrated, and checked against each other, first. */
export function withJoined(cli: Cli, work: (services: Services) => Promise<void>): Promise<void> {
  return withUnchecked(cli, async (services) => {
    await (await import('../pipeline/prepare.js')).prepareBackends(services);
    await work(services);
  });
}

/** Runs a command that records events. A database that is behind the archive catches up first, so that no decision rests on it. */
export function withPublisher(cli: Cli, work: (services: Services) => Promise<void>): Promise<void> {
  return withJoined(cli, async (services) => {
    await (await import('../integrity/recovery.js')).catchUpDatabase(services);
    await work(services);
  });
}
