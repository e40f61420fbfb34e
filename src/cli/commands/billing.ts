import { Option, type Command } from 'commander';
import { focusTable } from '../../billing/focus.js';
import { readForecast } from '../../billing/forecast.js';
import { statementsPage } from '../../billing/html.js';
import { loadRateCard, type RateCard } from '../../billing/rate-card.js';
import { BREAKDOWNS, grandTotals, notesOf, statementsOfCustomer, reportTable, type Breakdown } from '../../billing/report.js';
import { readStatements } from '../../billing/statements.js';
import { accountOf, type Config } from '../../config/index.js';
import { parseMonth } from '../../core/calendar.js';
import { closeMonth } from '../../billing/close.js';
import { argument } from '../arguments.js';
import type { Cli } from '../cli.js';
import { withPublisher, withTables } from '../context.js';
import { formatOption, printable, printRows, printTable, type Format, type Printing } from '../output.js';

interface ReportOptions {
  month: string;
  customer?: string;
  by?: Breakdown;
  format: Format | 'html' | 'focus';
}

const rateCardLoader =
  ({ billing }: Config) =>
  (): RateCard | null =>
    billing.rate_card ? loadRateCard(billing.rate_card) : null;

const monthOption = (): Option =>
  new Option('--month <YYYY-MM>', 'the month, in UTC').argParser(argument(parseMonth)).makeOptionMandatory();

function report(cli: Cli, { month, customer, format, by = customer ? 'product' : 'customer' }: ReportOptions): Promise<void> {
  return withTables(cli, async ({ config, backends }) => {
    const all = await readStatements(backends, accountOf(config), month, rateCardLoader(config));
    const statements = customer === undefined ? all : statementsOfCustomer(all, customer);
    const notes = notesOf(statements).map(printable);
    if (format === 'html') cli.host.stdout.write(statementsPage(statements, month, by));
    else if (format === 'focus') printTable(cli, focusTable(statements), 'csv');
    else printTable(cli, reportTable(statements, by), format);
    if (format !== 'table') return notes.forEach((note) => cli.say(note));
    const totals = grandTotals(statements).map(({ total, currency }) => `Total: ${total} ${currency}`);
    cli.print(['', ...totals, ...notes].join('\n'));
  });
}

function close(cli: Cli, { month, format }: Printing & { month: string }): Promise<void> {
  return withPublisher(cli, async (services) => {
    const { statements, fresh } = await closeMonth(services, month, rateCardLoader(services.config));
    printRows(cli, ['number', 'month', 'customer', 'total', 'currency'], statements, format);
    for (const note of fresh ? notesOf(statements) : [`${month} was closed before, and stays as it was.`])
      cli.say(printable(note));
  });
}

export function addBillingCommands(program: Command, cli: Cli): void {
  const billing = program.command('billing').description('statements from usage and a rate card; see docs/billing.md');

  billing
    .command('report')
    .description("print a month's statements")
    .addOption(monthOption())
    .option('--customer <name>', 'only this customer, and nothing of the others')
    .addOption(
      new Option('--by <part>', 'what a row stands for (default: customer, or with --customer product)').choices(
        Object.keys(BREAKDOWNS),
      ),
    )
    .addOption(formatOption('html', 'focus'))
    .action((options: ReportOptions) => report(cli, options));

  billing
    .command('close')
    .summary("freeze and number a month's statements")
    .description(
      "Freeze and number a complete month's statements, with their rates. This cannot be undone: a later restatement becomes a correction in the next open month.",
    )
    .addOption(monthOption())
    .addOption(formatOption())
    .action((options: Printing & { month: string }) => close(cli, options));

  billing
    .command('forecast')
    .description('show what is left of each quota, and when it runs out')
    .addOption(formatOption())
    .action(({ format }: Printing) =>
      withTables(cli, async ({ config, backends }) => {
        const rows = await readForecast(backends.database, accountOf(config));
        printRows(
          cli,
          [
            'quota',
            'products',
            'users',
            'period',
            'unit',
            'limit',
            'used',
            'remaining',
            'per_day',
            'runs_out',
            'ends',
            'partial',
          ],
          rows,
          format,
        );
        if (rows.length === 0) cli.say('No quota is known. They come from the usage source: see `threatweir status`.');
      }),
    );
}
