import type { Command } from 'commander';
import { sum } from '../../core/collections.js';
import { Failure } from '../../core/failure.js';
import { parseTimeSpec, resolveTime } from '../../core/time.js';
import { audit } from '../../operations/audit/audit.js';
import { AUDIT_COUNTS, type AuditRow } from '../../operations/audit/report.js';
import { prepareBackfill } from '../../operations/backfill.js';
import { listProblems } from '../../operations/problems.js';
import { replay, replayKeys } from '../../operations/replay.js';
import { argument, commaList } from '../arguments.js';
import type { Cli } from '../cli.js';
import { readSettings, withBackends, withPublisher } from '../context.js';
import { formatOption, printable, printRows, type Printing } from '../output.js';
import { runPipeline } from './run.js';
import { progressBar } from '../terminal.js';

interface AuditOptions extends Printing {
  since?: number;
  repair?: boolean;
}

interface ReplayOptions extends Printing {
  source?: string[];
  from?: number;
  to?: number;
}

interface BackfillOptions extends Printing {
  from: string;
  to: string;
  stream?: string[];
}

const MAX_GAPS_SHOWN = 100;

const time = (text: string): number => resolveTime(parseTimeSpec(text), Date.now() / 1000);

/** A date at the end of a range includes the whole of that day. */
const endTime = (text: string): number => time(text) + (/^\d{4}-\d\d-\d\d$/.test(text) ? 86_399 : 0);

function checkOrder({ from = 0, to = Infinity }: { from?: number; to?: number }): void {
  if (from > to)
    throw new Failure('usage', '--from is after --to', { remedy: 'With ages, the larger one comes first: --from 30d --to 7d.' });
}

async function withProgress<T>(cli: Cli, what: string, work: (onProgress: (done: number) => void) => Promise<T>): Promise<T> {
  return work((done) => cli.showProgress(`${progressBar(done)}  ${what}`)).finally(() => cli.showProgress(''));
}

function detailsOf(rows: AuditRow[]): string[] {
  return rows.flatMap(({ source, day, details }) => details.map((detail) => `${source} ${day}: ${detail}`));
}

function runAudit(cli: Cli, { since = 0, repair, format }: AuditOptions): Promise<void> {
  return withPublisher(cli, async (services) => {
    let report = await withProgress(cli, 'auditing', (onProgress) => audit(services, since, onProgress));
    if (repair && !report.repairable)
      cli.say('Nothing is repaired until the lake files that cannot be read are moved out of lake/.');
    else if (repair && report.toReplay.length > 0) {
      const { rows, toReplay } = report;
      for (const line of [...detailsOf(rows), `Replaying ${toReplay.length} raw objects.`]) cli.say(printable(line));
      // A database without checkpoints is new. Only a full replay restores its checkpoints as well as its rows.
      const isNew = (await services.checkpoints.states()).length === 0;
      await withProgress<unknown>(cli, 'repairing', (onProgress) =>
        isNew ? replay(services, {}, onProgress) : replayKeys(services, toReplay, onProgress),
      );
      report = await withProgress(cli, 'auditing again', (onProgress) => audit(services, since, onProgress));
    }
    const { rows, toReplay } = report;
    printRows(cli, ['source', 'day', ...AUDIT_COUNTS, ...(format === 'table' ? [] : (['details'] as const))], rows, format);
    const gaps = await listProblems(services.backends.database, 'gaps', { limit: MAX_GAPS_SHOWN });
    const differences = sum(rows.map((row) => row.differences));
    const lines = [
      ...gaps.map(
        (gap) =>
          `Open gap ${gap.id}: ${gap.source} ${gap.stream}, ${gap.reason}, ${gap.subject ?? `${gap.from_time?.toJSON()} to ${gap.to_time?.toJSON()}`}`,
      ),
      ...(gaps.length === MAX_GAPS_SHOWN ? ['`threatweir gaps list` shows the other gaps.'] : []),
      ...detailsOf(rows),
      differences === 0
        ? 'The books balance.'
        : `${differences} differences. ${toReplay.length > 0 && !repair ? '--repair restores what is missing' : 'See docs/recovery.md'}.`,
    ].map(printable);
    if (format === 'table') cli.print(['', ...lines].join('\n'));
    else lines.forEach((line) => cli.say(line));
    if (differences > 0) cli.exitStatus = 1;
  });
}

function runReplay(cli: Cli, options: ReplayOptions): Promise<void> {
  checkOrder(options);
  return withPublisher(cli, async (services) => {
    const summaries = await withProgress(cli, 'replaying', (onProgress) =>
      replay(services, { ...options, sources: options.source }, onProgress),
    );
    printRows(
      cli,
      ['source', 'objects', 'events', 'unreadable'],
      summaries.map((one) => ({ ...one, unreadable: one.unreadable.length })),
      options.format,
    );
    const absent = options.source?.filter((name) => !summaries.some(({ source }) => source === name)) ?? [];
    if (summaries.length === 0 || absent.length > 0)
      throw new Failure('not_found', `The archive holds nothing${absent[0] ? ` of ${absent.join(', ')}` : ''} in that range`, {
        remedy: 'Check the names of the sources, the range, and s3 or data_dir in the config.',
      });
    if (summaries.some(({ unreadable }) => unreadable.length > 0)) cli.exitStatus = 1;
  });
}

function runBackfill(cli: Cli, source: string, options: BackfillOptions): Promise<void> {
  const range = { from: time(options.from), to: endTime(options.to) };
  checkOrder(range);
  const request = { source, streams: options.stream, name: `${options.from}..${options.to}`, ...range };
  return withBackends(readSettings(cli), (context) =>
    runPipeline(cli, context, {
      roles: ['sinks'],
      once: true,
      format: options.format,
      poll: async (pipeline, services) => pipeline.pollWith((await prepareBackfill(services, request)).runner),
    }),
  );
}

export function addRepairCommands(program: Command, cli: Cli): void {
  program
    .command('audit')
    .summary('prove that nothing is missing')
    .description(
      'Compare the events in the raw archive with Postgres and the lake, id by id, for each source and day. Exits 1 if anything differs.',
    )
    .option('--since <time>', 'only what was archived since then', argument(time))
    .option('--repair', 'restore what is missing from the archive')
    .addOption(formatOption())
    .action((options: AuditOptions) => runAudit(cli, options));

  program
    .command('replay')
    .summary('rebuild Postgres and the lake from the archive')
    .description(
      'Run the raw archive through the transforms and into the sinks, without the service. What they hold already stays as it is.',
    )
    .option('--source <names>', 'only these folders of raw/, with commas between them', commaList)
    .option('--from <time>', 'only what was archived since then', argument(time))
    .option('--to <time>', 'only what was archived until then', argument(endTime))
    .addOption(formatOption())
    .action((options: ReplayOptions) => runReplay(cli, options));

  program
    .command('backfill')
    .summary('fetch a past range')
    .description(
      'Fetch a past range, beside a live run and without moving its cursor. If it is stopped, the same command goes on from there.',
    )
    .argument('<source>', 'family_feed, url_notifications or usage')
    .requiredOption('--from <time>', 'its start')
    .requiredOption('--to <time>', 'its end; a date counts with all its day')
    .option('--stream <names>', 'only these streams, such as families, with commas between them', commaList)
    .addOption(formatOption())
    .action((source: string, options: BackfillOptions) => runBackfill(cli, source, options));
}
