import type { Command } from 'commander';
import { readOnlyQuery } from '../../backends/database/read-only.js';
import { checkConnections } from '../../monitoring/doctor.js';
import { Stalls } from '../../monitoring/stalls.js';
import { readStatus } from '../../monitoring/status.js';
import { Losses } from '../../lake/tables/losses.js';
import { timeLimit } from '../arguments.js';
import type { Cli } from '../cli.js';
import { withSchema, withServices, withTables, withUnchecked } from '../context.js';
import { formatOption, printRows, printTable, type Printing } from '../output.js';
import { printable } from '../printable.js';

/** The embedded database's limit is short, because the pipeline waits while a query runs there. */
const QUERY_SECONDS = { postgres: 600, embedded: 30 };

export function addInspectCommands(program: Command, cli: Cli): void {
  program
    .command('status')
    .summary('show cursors, lag, health, gaps and dead letters')
    .description(
      'Show how far each stream has been read, what each sink has yet to write, whether the backends work and agree, how far the stores are verified, and the gaps and dead letters.',
    )
    .option('--check', 'exit 1 unless all is well')
    .addOption(formatOption())
    .action(({ format, check }: Printing & { check?: boolean }) =>
      withSchema(cli, (context) =>
        withServices(context, async (services) => {
          const rows = await readStatus(services, new Stalls(services.sources.polled), new Losses(services));
          printRows(cli, ['part', 'name', 'state', 'position', 'records', 'lag', 'detail'], rows, format);
          const unwell = rows.filter(({ well }) => !well);
          if (!check || unwell.length === 0) return;
          cli.say(printable(`Not all is well: ${[...new Set(unwell.map(({ part }) => part))].join(', ')}.`));
          cli.exitStatus = 1;
        }),
      ),
    );

  program
    .command('query')
    .summary('run read-only SQL')
    .description('Run one read-only SQL statement. The schema threatweir is on the search path, and times are UTC.')
    .argument('<sql>', 'a SELECT, EXPLAIN or SHOW')
    .option('--timeout <time>', 'how long it may run (default: 10m, or 30s on the embedded database)', timeLimit)
    .addOption(formatOption())
    .addHelpText('after', '\nExample:\n  threatweir query "SELECT feed, count(*) FROM detections GROUP BY feed"')
    .action((sql: string, { format, timeout }: Printing & { timeout?: number }) =>
      withTables(cli, async ({ config, backends }) => {
        const seconds = timeout ?? QUERY_SECONDS[config.postgres ? 'postgres' : 'embedded'];
        printTable(cli, await readOnlyQuery(backends.database, sql, Math.round(seconds * 1000)), format);
      }),
    );

  program
    .command('doctor')
    .summary('try every connection')
    .description(
      'Try every connection in the config, and say what to fix. It costs one request of quota for each source. Exits 1 if a check fails.',
    )
    .addOption(formatOption())
    .action(({ format }: Printing) =>
      withUnchecked(cli, async (services) => {
        const results = await checkConnections(services);
        printRows(cli, ['check', 'state', 'detail'], results, format);
        if (results.some(({ state }) => state === 'failing')) cli.exitStatus = 1;
      }),
    );
}
