import type { Command } from 'commander';
import { readOnlyQuery } from '../../backends/database/read-only.js';
import { checkConnections } from '../../monitoring/doctor.js';
import { readStatus } from '../../monitoring/status.js';
import type { Cli } from '../cli.js';
import { readSettings, withBackends, withServices, withTables } from '../context.js';
import { formatOption, printRows, printTable, type Printing } from '../output.js';

export function addInspectCommands(program: Command, cli: Cli): void {
  program
    .command('status')
    .summary('show cursors, lag, gaps and dead letters')
    .description('Show how far each stream has been read, what each sink has yet to write, and the gaps and dead letters.')
    .addOption(formatOption())
    .action(({ format }: Printing) =>
      withTables(cli, (context) =>
        withServices(context, async (services) => {
          const rows = await readStatus(services);
          printRows(cli, ['part', 'name', 'state', 'position', 'records', 'lag', 'detail'], rows, format);
        }),
      ),
    );

  program
    .command('query')
    .summary('run read-only SQL')
    .description('Run one read-only SQL statement. The schema threatweir is on the search path, and times are UTC.')
    .argument('<sql>', 'a SELECT, EXPLAIN or SHOW')
    .addOption(formatOption())
    .addHelpText('after', '\nExample:\n  threatweir query "SELECT feed, count(*) FROM detections GROUP BY feed"')
    .action((sql: string, { format }: Printing) =>
      withTables(cli, async (context) => {
        printTable(cli, await readOnlyQuery(context.backends.database, sql), format);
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
      withBackends(readSettings(cli), (context) =>
        withServices(context, async (services) => {
          const results = await checkConnections(services);
          printRows(cli, ['check', 'state', 'detail'], results, format);
          if (results.some(({ state }) => state === 'failing')) cli.exitStatus = 1;
        }),
      ),
    );
}
