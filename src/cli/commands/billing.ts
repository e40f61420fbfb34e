import type { Command } from 'commander';
import { readForecast } from '../../billing/forecast.js';
import { accountOf } from '../../config/index.js';
import type { Cli } from '../cli.js';
import { withTables } from '../context.js';
import { formatOption, printRows, type Printing } from '../output.js';
import { addDecisionCommands } from './billing-decisions.js';
import { addReportCommand } from './billing-report.js';

const QUOTA_COLUMNS = ['quota', 'products', 'users', 'period', 'unit', 'limit'] as const;
const FORECAST_COLUMNS = ['used', 'remaining', 'per_day', 'runs_out', 'ends', 'partial'] as const;

export function addBillingCommands(program: Command, cli: Cli): void {
  const billing = program.command('billing').description('statements from usage and a rate card; see docs/billing.md');
  addReportCommand(billing, cli);
  addDecisionCommands(billing, cli);

  billing
    .command('forecast')
    .description('show what is left of each quota, and when it runs out')
    .addOption(formatOption())
    .action(({ format }: Printing) =>
      withTables(cli, async ({ config, backends }) => {
        const rows = await readForecast(backends.database, accountOf(config));
        printRows(cli, [...QUOTA_COLUMNS, ...FORECAST_COLUMNS], rows, format);
        if (rows.length === 0) cli.say('No quota is known. They come from the usage source: see `threatweir status`.');
      }),
    );
}
