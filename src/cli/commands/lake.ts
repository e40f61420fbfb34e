import { Option, type Command } from 'commander';
import { dayOf } from '../../core/calendar.js';
import { sum } from '../../core/collections.js';
import { Failure } from '../../core/failure.js';
import { ENGINES, lakeDdl, type Engine } from '../../lake/sql/ddl.js';
import { queryLake } from '../../lake/sql/query.js';
import { compactTables, requireNoFailures } from '../../lake/tables/rounds.js';
import { Schedule } from '../../lake/tables/schedule.js';
import { readTableStatus } from '../../lake/tables/status.js';
import type { Services } from '../../pipeline/services.js';
import { argument, matching, pastTime, timeLimit } from '../arguments.js';
import type { Cli } from '../cli.js';
import { readSettings, withBackends, withJoined, withServices, withTables } from '../context.js';
import { formatOption, printRows, printTable, type Format, type Printing } from '../output.js';

interface QueryOptions extends Printing {
  from?: string;
  to?: string;
  timeout?: number;
}

const QUERY_SECONDS = 3600;

const date = argument((text) => dayOf(Math.max(0, pastTime(text))));

const identifier = matching(/^[\w-]{1,255}$/, 'It must be letters, digits, _ and -.');

async function showStatus(cli: Cli, services: Services, format: Format, check = true): Promise<void> {
  const rows = await readTableStatus(services);
  const counts = ['files', 'bytes', 'rows', 'last_commit', 'waiting', 'unmerged', 'lake_files', 'lake_bytes'] as const;
  printRows(cli, ['table', 'state', ...counts, 'detail', ...(format === 'table' ? [] : (['metadata'] as const))], rows, format);
  if (check && rows.some(({ state }) => state === 'failing')) cli.exitStatus = 1;
}

async function compact(cli: Cli, services: Services, format: Format): Promise<void> {
  if (!services.config.lake.tables)
    throw new Failure('usage', 'Only the Iceberg tables are compacted', { remedy: 'Turn lake.tables on.' });
  const schedule = new Schedule(services);
  const showProgress = async (): Promise<void> =>
    cli.showProgress(`Compacting: ${sum((await schedule.tables()).map(({ due }) => due))} dates to go`);
  await compactTables(services, showProgress).finally(() => cli.showProgress(''));
  await showStatus(cli, services, format);
  await requireNoFailures(services);
}

function query(cli: Cli, statement: string, { format, timeout = QUERY_SECONDS, from, to }: QueryOptions): Promise<void> {
  if (from && to && from > to) throw new Failure('usage', `--from ${from} is after --to ${to}`, { remedy: 'Swap them.' });
  return withTables(cli, async (lake) => {
    const query = { statement, from, to, seconds: timeout, activeFor: lake.config.intel.active_for };
    printTable(cli, await queryLake(lake, lake.catalog.kinds, query), format);
  });
}

export function addLakeCommands(program: Command, cli: Cli): void {
  const lake = program.command('lake').description("inspect, compact and query the lake's tables");
  lake
    .command('status')
    .summary("show each table's files, its last commit, and what waits")
    .description('Compare each Iceberg table with the object store.')
    .option('--check', 'exit 1 if a table is damaged or behind', false)
    .addOption(formatOption())
    .action(({ format, check }: Printing & { check: boolean }) =>
      withTables(cli, (context) => withServices(context, (services) => showStatus(cli, services, format, check))),
    );
  lake
    .command('compact')
    .summary('merge every date before today, now')
    .description('Commit what waits, and merge every date before today. It is safe beside a running pipeline.')
    .addOption(formatOption())
    .action(({ format }: Printing) => withJoined(cli, (services) => compact(cli, services, format)));
  lake
    .command('query')
    .summary('run read-only SQL on the lake')
    .description('Run one statement in DuckDB. The tables and views have their names in Postgres, and times are UTC.')
    .argument('<sql>', 'a SELECT or EXPLAIN')
    .option('--from <date>', 'read only the files of this date and later', date)
    .option('--to <date>', 'read only the files of this date and earlier', date)
    .option('--timeout <time>', 'how long it may run (default: 1h)', timeLimit)
    .addOption(formatOption())
    .addHelpText('after', '\nExample:\n  threatweir lake query "SELECT product_code, sum(queries) FROM usage_daily GROUP BY 1"')
    .action((statement: string, options: QueryOptions) => query(cli, statement, options));
  lake
    .command('ddl')
    .summary('print the views for another engine')
    .description('Print the statements that give an engine the tables and views under their names in Postgres. See docs/lake.md.')
    .addOption(new Option('--engine <name>', 'the engine').choices(Object.keys(ENGINES)).makeOptionMandatory())
    .option('--catalog <name>', "the engine's name for the catalog of the tables (default: threatweir)", identifier)
    .action(({ engine, catalog }: { engine: Engine; catalog?: string }) =>
      withBackends(readSettings(cli), async (context) => cli.print(await lakeDdl(context, engine, catalog))),
    );
}
