import { InvalidArgumentError, type Command } from 'commander';
import { sum } from '../core/collections.js';
import { Failure } from '../core/failure.js';
import { every } from '../core/retry.js';
import { Pipeline, ROLES, type Plan, type Role } from '../pipeline/pipeline.js';
import { lockForRun } from '../pipeline/run-lock.js';
import { countPublished, summarise } from '../pipeline/summary.js';
import { readSettings, stopRequested, withBackends, type Context } from './context.js';
import { formatOption, printRows, type Format } from './output.js';
import { progressBar, showProgress } from './terminal.js';

export interface RunOptions extends Plan {
  format: Format;
  /** For a single run, instead of polling every source. */
  poll?: (pipeline: Pipeline) => ReturnType<Pipeline['pollOnce']>;
  /** Called once the sinks are running, with the server's address if there is one. */
  onStarted?: (pipeline: Pipeline, url?: string) => void;
}

function showCatchUp(pipeline: Pipeline): () => Promise<void> {
  let behindSinceMs = performance.now();
  const stop = every(200, async () => {
    const streams = pipeline.runners.flatMap((runner) => runner.progress());
    const done = streams.filter((fraction) => fraction >= 1).length;
    if (done === streams.length) behindSinceMs = performance.now();
    // A routine poll is over before a bar would be of any use.
    if (performance.now() - behindSinceMs < 1000) return showProgress('');
    const records = (await countPublished(pipeline)).toLocaleString('en');
    showProgress(`${progressBar(sum(streams) / streams.length)}  ${done}/${streams.length} streams  ${records} records`);
  });
  return () => stop().then(() => showProgress(''));
}

async function runOnce(pipeline: Pipeline, { format, poll }: RunOptions, wasStopped: () => boolean): Promise<void> {
  const failures = await (poll?.(pipeline) ?? pipeline.pollOnce());
  const interrupted = wasStopped();
  try {
    await pipeline.drain();
  } finally {
    showProgress('');
    printRows(
      ['source', 'streams', 'failed', 'records', 'gaps', 'dead_letters', 'error'],
      await summarise(pipeline, failures),
      format,
    );
  }
  if (interrupted)
    throw new Failure('refused', 'Stopped before every source was caught up', { remedy: 'The next run goes on from here.' });
  if ([...failures.values()].flat().length > 0) process.exitCode = 1;
}

/** Runs until it is caught up, or until a signal; either way the sinks are drained before it resolves. */
export async function runPipeline({ config, backends, log }: Context, options: RunOptions): Promise<void> {
  const pipeline = new Pipeline(config, backends, log, options);
  const cleanups: (() => Promise<void>)[] = [() => pipeline.close()];
  let stopped = false;
  const stopping = stopRequested().then(() => {
    stopped = true;
    log.info('Stopping once the sinks are drained. Another signal stops at once, and loses nothing');
    pipeline.interrupt();
  });
  try {
    const serves = options.roles.includes('server') && !options.once;
    const server = serves ? await (await import('../server/index.js')).startServer(pipeline) : undefined;
    if (server) cleanups.push(() => server.close());
    if (server) log.info({ url: server.url }, 'Listening');
    await pipeline.start();
    log.info({ roles: options.roles, sources: pipeline.runners.map(({ name }) => name) }, 'Started');
    if (process.stderr.isTTY) cleanups.push(showCatchUp(pipeline));
    options.onStarted?.(pipeline, server?.url);
    if (options.once) return await runOnce(pipeline, options, () => stopped);
    pipeline.pollOnSchedule();
    await stopping;
    // First, so that no callback is taken after the last look at the archive.
    await server?.close();
    await pipeline.drain();
  } catch (error) {
    // A signal while it was still waiting for a backend leaves nothing undone.
    if (!stopped || pipeline.started || options.once) throw error;
  } finally {
    for (const cleanup of cleanups.reverse()) await cleanup();
  }
}

function parseRoles(text: string): Role[] {
  const roles = text.split(',').map((role) => ROLES.find((known) => known === role.trim()));
  if (roles.every((role) => role !== undefined)) return roles;
  throw new InvalidArgumentError(`Choose from ${ROLES.join(', ')}, with commas between them.`);
}

export function addRunCommand(program: Command): void {
  program
    .command('run')
    .summary('run the pipeline')
    .description('Run the pipeline, migrating the database first. SIGTERM or Ctrl-C drains the sinks, and then ends it.')
    .option(
      '--once',
      'poll every source until it is caught up, drain the sinks, print a summary and end; exit 1 if a source failed',
      false,
    )
    .option('--roles <roles>', 'the parts that this process runs, with commas between them', parseRoles, [...ROLES])
    .addOption(formatOption())
    .action(async (options: RunOptions, command: Command) => {
      const settings = readSettings(command);
      if (!settings.config.postgres) await lockForRun(settings.config.data_dir);
      await withBackends(settings, (context) => runPipeline(context, options));
    });
}
