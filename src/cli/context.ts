import { userInfo } from 'node:os';
import { InvalidArgumentError, Option, type Command } from 'commander';
import { migrate, pendingMigrations } from '../backends/database/migrate.js';
import { loadConfig, type Config } from '../config/index.js';
import { describe, Failure } from '../core/failure.js';
import type { Log, LogLevel } from '../core/log.js';
import { parseTimeSpec } from '../core/time.js';
import { openBackends, type Backends } from '../pipeline/backends.js';
import type { Pipeline } from '../pipeline/pipeline.js';
import { openLog } from './terminal.js';

export interface GlobalOptions {
  config: string;
  logLevel?: LogLevel;
}

export interface Context {
  config: Config;
  log: Log;
  backends: Backends;
}

export function readSettings(command: Command): Omit<Context, 'backends'> {
  const options = command.optsWithGlobals<GlobalOptions>();
  const config = loadConfig(options.config);
  return { config, log: openLog(options.logLevel ?? config.log_level) };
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

/** The embedded database is ours to migrate; a server is changed only on request. */
async function requireSchema({ config, backends: { database } }: Context): Promise<void> {
  if (!config.postgres) await migrate(database);
  else if ((await pendingMigrations(database)).length > 0) {
    throw new Failure('refused', 'The database is not migrated', { remedy: 'Run `threatweir migrate`, or `threatweir run`.' });
  }
}

/** For commands that read the tables. */
export function withTables(command: Command, work: (context: Context) => Promise<void>): Promise<void> {
  return withBackends(readSettings(command), async (context) => {
    await requireSchema(context);
    await work(context);
  });
}

/** For commands that put something on record. The pipeline has no role, and is not yet started. */
export function withPublisher(command: Command, work: (pipeline: Pipeline) => Promise<void>): Promise<void> {
  return withBackends(readSettings(command), async ({ config, backends, log }) => {
    const { Pipeline } = await import('../pipeline/pipeline.js');
    const pipeline = new Pipeline(config, backends, log, { roles: [], once: true });
    await work(pipeline).finally(() => pipeline.close());
  });
}

/** For an option that takes values with commas between them, and may be repeated. */
export function commaList(text: string, earlier: string[] = []): string[] {
  return [
    ...earlier,
    ...text
      .split(',')
      .map((value) => value.trim())
      .filter(Boolean),
  ];
}

/** Makes a parser fit for a commander option. */
export function argument<T>(parse: (text: string) => T): (text: string) => T {
  return (text) => {
    try {
      return parse(text);
    } catch (error) {
      throw new InvalidArgumentError(describe(error));
    }
  };
}

export function futureTime(remedy?: string): (text: string) => number {
  return argument((text) => {
    const spec = parseTimeSpec(text);
    if ('at' in spec && spec.at > Date.now() / 1000) return Math.floor(spec.at);
    throw new Failure('usage', 'Give a date or time in the future.', { remedy });
  });
}

export function wholeNumber(min: number, max: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(`It must be a whole number from ${min} to ${max}.`);
  };
}

export function userName(): string {
  try {
    return userInfo().username;
  } catch {
    // A container may run as a user that has no name.
    return `uid ${process.getuid?.()}`;
  }
}

export function textLine(text: string): string {
  if (text.trim() && text.length <= 2000) return text.trim();
  throw new InvalidArgumentError('It must be 1 to 2000 characters.');
}

export function authorOption(): Option {
  return new Option('--author <name>', 'who decides this').argParser(textLine).default(userName());
}

/** Resolves on SIGINT or SIGTERM. A later signal ends the process at once, which loses nothing. */
export function stopRequested(): Promise<void> {
  return new Promise((resolve) => {
    let firstAtMs: number | undefined;
    const onSignal = (): void => {
      firstAtMs ??= performance.now();
      // npm passes on the Ctrl-C that the terminal has sent to us already.
      if (performance.now() - firstAtMs > 500) process.exit(1);
      resolve();
    };
    process.on('SIGINT', onSignal).on('SIGTERM', onSignal);
  });
}
