// Opens what a command works on: the config, the log and the backends.
import { migrate, pendingMigrations } from '../backends/database/migrate.js';
import { loadConfig, type Config } from '../config/index.js';
import { Failure } from '../core/failure.js';
import type { Log } from '../core/log.js';
import { openBackends, type Backends } from '../pipeline/backends.js';
import type { Pipeline } from '../pipeline/pipeline.js';
import type { Cli } from './cli.js';

export interface Context {
  config: Config;
  log: Log;
  backends: Backends;
}

export function readSettings(cli: Cli): Omit<Context, 'backends'> {
  const options = cli.globalOptions();
  const config = loadConfig(options.config);
  return { config, log: cli.openLog(options.logLevel ?? config.log_level) };
}

export async function withBackends(
  settings: Omit<Context, 'backends'>,
  work: (context: Context) => Promise<void>,
): Promise<void> {
  const backends = await openBackends(settings.config, settings.log);
  try {
    await work({ ...settings, backends });
  } finally {
    await backends.close();
  }
}

/** Migrates an embedded database. A Postgres server is only checked, since it is migrated only when the user asks. */
async function requireSchema({ config, backends: { database } }: Context): Promise<void> {
  if (!config.postgres) await migrate(database);
  else if ((await pendingMigrations(database)).length > 0) {
    throw new Failure('refused', 'The database is not migrated', { remedy: 'Run `threatweir migrate`, or `threatweir run`.' });
  }
}

/** Runs a command that reads the tables. */
export function withTables(cli: Cli, work: (context: Context) => Promise<void>): Promise<void> {
  return withBackends(readSettings(cli), async (context) => {
    await requireSchema(context);
    await work(context);
  });
}

/** Runs a command that records events. The pipeline that it gets has no role, and is not yet started. */
export function withPublisher(cli: Cli, work: (pipeline: Pipeline) => Promise<void>): Promise<void> {
  return withBackends(readSettings(cli), async ({ config, backends, log }) => {
    const { Pipeline } = await import('../pipeline/pipeline.js');
    const pipeline = new Pipeline(config, backends, log, { roles: [], once: true });
    await work(pipeline).finally(() => pipeline.close());
  });
}
