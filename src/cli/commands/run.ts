import { once } from 'node:events';
import { statSync } from 'node:fs';
import { InvalidArgumentError, type Command } from 'commander';
import { pipelineFor, ROLES, type Role } from '../../app/roles.js';
import { requireLabelSource } from '../../billing/labels.js';
import { sum } from '../../core/collections.js';
import { Failure } from '../../core/failure.js';
import { counted, plural } from '../../core/plural.js';
import { every } from '../../core/retry.js';
import { StoreWriter } from '../../intel/store/writer.js';
import { summarise } from '../../monitoring/run-summary.js';
import { SecretWatch } from '../../monitoring/secret-watch.js';
import type { Pipeline, PollFailures } from '../../pipeline/pipeline.js';
import { lockForRun } from '../../pipeline/run-lock.js';
import type { Services } from '../../pipeline/services.js';
import type { Server } from '../../server/listen.js';
import { splitAtCommas } from '../arguments.js';
import type { Cli } from '../cli.js';
import { readSettings, withBackends, withServices, type Context } from '../context.js';
import { formatOption, printRows, type Format } from '../output.js';
import { progressBar } from '../terminal.js';

export interface RunOptions {
  roles: readonly Role[];
  /** Whether to end once every source is caught up. */
  once: boolean;
  format: Format;
  /** The config's file, if its secrets are to be renewed from there. */
  watch?: string;
  /** What a single run does instead of polling every source. */
  poll?: (pipeline: Pipeline, services: Services) => Promise<PollFailures>;
  /** Called once the sinks are running, with the server's address if there is one. */
  onStarted?: (services: Services, url?: string) => Promise<void>;
}

function showCatchUp(cli: Cli, { metrics }: Services, pipeline: Pipeline): () => Promise<void> {
  let behindSinceMs = performance.now();
  const stop = every(200, async () => {
    const streams = pipeline.runners.flatMap((runner) => runner.progress());
    const done = streams.filter((fraction) => fraction >= 1).length;
    if (done === streams.length) behindSinceMs = performance.now();
    // The bar appears only after a second, so that a routine poll shows none.
    if (performance.now() - behindSinceMs < 1000) return cli.showProgress('');
    const records = await metrics.countPublished();
    cli.showProgress(
      `${progressBar(sum(streams) / streams.length)}  ${done}/${counted(streams.length, 'stream')}  ${records.toLocaleString('en')} ${plural(records, 'record')}`,
    );
  });
  return () => stop().then(() => cli.showProgress(''));
}

async function runOnce(cli: Cli, services: Services, pipeline: Pipeline, { format, poll }: RunOptions): Promise<void> {
  const failures = await (poll?.(pipeline, services) ?? pipeline.pollOnce());
  const interrupted = services.shutdown.stopping.aborted;
  try {
    await pipeline.drain();
  } finally {
    cli.showProgress('');
    const rows = await summarise(services.metrics, pipeline.runners, failures);
    printRows(cli, ['source', 'streams', 'failed', 'records', 'gaps', 'dead_letters', 'error'], rows, format);
  }
  if (interrupted)
    throw new Failure('refused', 'Stopped before every source was caught up', { remedy: 'The next run goes on from here.' });
  if ([...failures.values()].flat().length > 0) cli.exitStatus = 1;
}

/** Puts together the parts that `roles` name, runs them, and closes them. */
async function runRoles(cli: Cli, services: Services, options: RunOptions): Promise<void> {
  const { config, backends, log, shutdown } = services;
  const { roles } = options;
  const serves = roles.includes('server') && !options.once;
  const store = new StoreWriter(backends.database, config.intel, true);
  const pipeline = pipelineFor(services, roles, store);
  const cleanups: (() => unknown)[] = [() => pipeline.close()];
  void cli.host.stopRequested().then(() => {
    log.info('Stopping once the sinks are drained. Another signal stops at once, and loses nothing');
    shutdown.stop();
  });
  try {
    let server: Server | undefined;
    if (options.watch) {
      const watch = new SecretWatch(services, options.watch, () => server?.useCertificate(config.server.tls));
      cli.host.onReloadRequest?.(() => watch.request());
      cleanups.push(() => watch.stop());
    }
    if (!options.once && (serves || config.server.health_listen)) {
      const servers = new (await import('../../server/index.js')).Servers(services, () => pipeline.started);
      const probes = await servers.startProbes();
      if (probes) cleanups.unshift(() => probes.close());
      if (probes) log.info({ health_url: probes.url }, 'Serving the probes and the metrics');
      if (serves) server = await servers.start(store);
      if (server) cleanups.push(() => server?.close());
      if (server) log.info({ url: server.url }, 'Listening');
    }
    await pipeline.start();
    log.info({ roles, sources: pipeline.runners.map(({ name }) => name) }, 'Started');
    if (cli.host.stderr.isTTY) cleanups.push(showCatchUp(cli, services, pipeline));
    await options.onStarted?.(services, server?.url);
    if (options.once) return await runOnce(cli, services, pipeline, options);
    pipeline.pollOnSchedule();
    if (!shutdown.stopping.aborted) await once(shutdown.stopping, 'abort');
    // The server closes first, so that no callback is accepted after the last check for unpublished pages.
    await server?.close();
    await pipeline.drain();
  } catch (error) {
    // Being stopped while still waiting for a backend is no failure, since no work had begun.
    if (!shutdown.stopping.aborted || pipeline.started || options.once) throw error;
  } finally {
    for (const cleanup of cleanups.reverse()) await cleanup();
  }
}

/** Runs the pipeline until it has caught up (with `once`) or is asked to stop. Either way the sinks are drained first. */
export function runPipeline(cli: Cli, context: Context, options: RunOptions): Promise<void> {
  return withServices(context, (services) => runRoles(cli, services, options), options.once);
}

function parseRoles(text: string): Role[] {
  const roles = splitAtCommas(text).map((role) => ROLES.find((known) => known === role));
  if (roles.every((role) => role !== undefined)) return roles;
  throw new InvalidArgumentError(`Choose from ${ROLES.join(', ')}, with commas between them.`);
}

export function addRunCommand(program: Command, cli: Cli): void {
  program
    .command('run')
    .summary('run the pipeline')
    .description(
      'Run the pipeline, migrating the database first. SIGTERM or Ctrl-C drains the sinks, and then ends it. SIGHUP has the secrets read again.',
    )
    .option(
      '--once',
      'poll every source until it is caught up, drain the sinks, print a summary and end; exit 1 if anything failed',
      false,
    )
    .option('--roles <roles>', 'the parts that this process runs, with commas between them', parseRoles, [...ROLES])
    .addOption(formatOption())
    .action(async (options: RunOptions) => {
      const settings = readSettings(cli);
      requireLabelSource(settings.config);
      // A config that came through a pipe cannot be read again.
      const { config: file } = cli.globalOptions();
      const watch = statSync(file).isFile() ? file : undefined;
      const unlock = settings.config.postgres ? undefined : await lockForRun(settings.config.data_dir);
      await withBackends(settings, (context) => runPipeline(cli, context, { ...options, watch })).finally(unlock);
    });
}
