import type { Command } from 'commander';
import { upTo } from '../../core/collections.js';
import { Failure } from '../../core/failure.js';
import { resolveProblems, type ProblemKind } from '../../integrity/decisions.js';
import { checkSource, findProblem, listProblems, type Problem, type ProblemFilter } from '../../operations/problems.js';
import { deadLetterRetry, gapRetry, type Retry } from '../../operations/retry.js';
import type { Services } from '../../pipeline/services.js';
import { authorOption, textLine, wholeNumber } from '../arguments.js';
import type { Cli } from '../cli.js';
import { withPublisher, withTables } from '../context.js';
import { formatOption, printRows, printTable, type Printing } from '../output.js';

interface ResolveOptions extends Printing {
  all?: boolean;
  source?: string;
  author: string;
  note?: string;
}

interface Group {
  kind: ProblemKind;
  summary: string;
  columns: (keyof Problem)[];
  retry: { summary: string; open: (services: Services) => Retry };
  dismiss: { name: string; resolution: string; summary: string };
}

const MAX_PROBLEMS = 1_000_000;

const GROUPS: Group[] = [
  {
    kind: 'gaps',
    summary: 'ranges that may be missing',
    columns: ['from_time', 'to_time', 'subject'],
    retry: { summary: 'fetch them again', open: gapRetry },
    dismiss: { name: 'acknowledge', resolution: 'acknowledged', summary: 'accept that they are lost; they stay on record' },
  },
  {
    kind: 'dead_letters',
    summary: 'records that were rejected',
    columns: ['observed_at'],
    retry: { summary: 'read them again with this version', open: deadLetterRetry },
    dismiss: { name: 'discard', resolution: 'discarded', summary: 'give them up; they stay on record' },
  },
];

async function selectProblems(
  { backends: { database }, catalog }: Services,
  kind: ProblemKind,
  ids: string[],
  { all, source }: ResolveOptions,
): Promise<{ results: Problem[]; more?: true }> {
  if (ids.length > 0 === !!all) throw new Failure('usage', 'Give ids, or --all');
  await checkSource(database, source, catalog);
  if (all) return upTo(MAX_PROBLEMS, (limit) => listProblems(database, kind, { source, limit }));
  const results: Problem[] = [];
  for (const id of ids) results.push(await findProblem(database, kind, id));
  return { results };
}

function addGroup(program: Command, cli: Cli, { kind, summary, columns, retry, dismiss }: Group): void {
  const group = program.command(kind.replace('_', '-')).description(`list and resolve ${summary}`);

  group
    .command('list')
    .description('list the open ones, the latest first')
    .option('--source <name>', 'only those of this source')
    .option('--resolved', 'those that are resolved too')
    .option('--limit <rows>', 'the most to list', wholeNumber(1, MAX_PROBLEMS), 1000)
    .addOption(formatOption())
    .action((options: ProblemFilter & Printing) =>
      withTables(cli, async ({ backends, catalog }) => {
        await checkSource(backends.database, options.source, catalog);
        const { results: rows, more } = await upTo(options.limit, (limit) =>
          listProblems(backends.database, kind, { ...options, limit }),
        );
        const resolved = options.resolved ? (['resolution', 'author', 'note'] as const) : [];
        printRows(cli, ['id', 'source', 'stream', ...columns, 'reason', ...resolved], rows, options.format);
        if (more) cli.say(`These are the latest ${options.limit}. Raise --limit for more.`);
      }),
    );

  group
    .command('show')
    .description('show one whole')
    .argument('<id>', 'its id, or the start of that')
    .addOption(formatOption())
    .action((id: string, { format }: Printing) =>
      withTables(cli, async ({ backends }) => {
        const problem = await findProblem(backends.database, kind, id);
        if (format === 'table') printTable(cli, { columns: ['field', 'value'], rows: Object.entries(problem) }, format);
        else printTable(cli, { columns: Object.keys(problem), rows: [Object.values(problem)] }, format);
      }),
    );

  /** Adds a command that tries each selected problem, and records `resolution` for those whose attempt reports no error. */
  const addResolveCommand = (
    name: string,
    description: string,
    resolution: string,
    open: (services: Services) => Retry,
  ): Command =>
    group
      .command(name)
      .description(description)
      .argument('[ids...]', 'their ids, or the start of each')
      .option('--all', 'all the open ones')
      .option('--source <name>', 'with --all, only those of this source')
      .option('--note <text>', 'why, for the record', textLine)
      .addOption(authorOption())
      .addOption(formatOption())
      .action((ids: string[], options: ResolveOptions) =>
        withPublisher(cli, async (services) => {
          const attempt = open(services);
          const rows: { id: string; outcome: string; detail?: string }[] = [];
          const resolved: string[] = [];
          const { results: problems, more } = await selectProblems(services, kind, ids, options);
          for (const problem of problems) {
            // A problem that was given up may still be retried, so that giving it up loses nothing for good.
            const isDone = problem.resolution && (problem.resolution !== dismiss.resolution || resolution === dismiss.resolution);
            const detail = isDone ? undefined : (await attempt(problem)).obstacle;
            rows.push({
              id: problem.id,
              outcome: isDone ? `already ${problem.resolution}` : detail ? (problem.resolution ?? 'open') : resolution,
              detail,
            });
            if (!problem.resolution && !detail) resolved.push(problem.id);
          }
          await resolveProblems(services.recorder, kind, resolved, { ...options, resolution });
          printRows(cli, ['id', 'outcome', 'detail'], rows, options.format);
          if (rows.length === 0) cli.say('None is open, so nothing was changed.');
          if (more) cli.say(`These are the latest ${MAX_PROBLEMS}. Run the command again for the others.`);
          if (more ?? rows.some(({ detail }) => detail)) cli.exitStatus = 1;
        }),
      );
  addResolveCommand('retry', `${retry.summary}; exits 1 if one stays open`, 'recovered', retry.open);
  addResolveCommand(dismiss.name, dismiss.summary, dismiss.resolution, () => () => Promise.resolve({}));
}

export function addProblemCommands(program: Command, cli: Cli): void {
  for (const group of GROUPS) addGroup(program, cli, group);
}
