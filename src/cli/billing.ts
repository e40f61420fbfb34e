import { Option, type Command } from 'commander';
import { focusTable } from '../billing/focus.js';
import { readForecast } from '../billing/forecast.js';
import { statementsPage } from '../billing/html.js';
import { loadRateCard, type RateCard } from '../billing/rate-card.js';
import { BREAKDOWNS, grandTotals, notesOf, ofCustomer, reportTable, type Breakdown } from '../billing/report.js';
import { readStatements } from '../billing/statements.js';
import { accountOf, type Config } from '../config/index.js';
import { parseMonth } from '../core/calendar.js';
import { closeMonth } from '../pipeline/closing.js';
import { argument, withPublisher, withTables } from './context.js';
import { formatOption, printable, printRows, printTable, type Format, type Printing } from './output.js';
import { say } from './terminal.js';

interface ReportOptions {
  month: string;
  customer?: string;
  by?: Breakdown;
  format: Format | 'html' | 'focus';
}

const cardOf =
  ({ billing }: Config) =>
  (): RateCard | null =>
    billing.rate_card ? loadRateCard(billing.rate_card) : null;

const monthOption = (): Option =>
  new Option('--month <YYYY-MM>', 'the month, in UTC').argParser(argument(parseMonth)).makeOptionMandatory();

function report(
  { month, customer, format, by = customer ? 'product' : 'customer' }: ReportOptions,
  command: Command,
): Promise<void> {
  return withTables(command, async ({ config, backends }) => {
    const all = await readStatements(backends, accountOf(config), month, cardOf(config));
    const statements = customer === undefined ? all : ofCustomer(all, customer);
    const notes = notesOf(statements).map(printable);
    if (format === 'html') process.stdout.write(statementsPage(statements, month, by));
    else if (format === 'focus') printTable(focusTable(statements), 'csv');
    else printTable(reportTable(statements, by), format);
    if (format !== 'table') return notes.forEach((note) => say(note));
    const totals = grandTotals(statements).map(({ total, currency }) => `Total: ${total} ${currency}`);
    console.log(['', ...totals, ...notes].join('\n'));
  });
}

function close({ month, format }: Printing & { month: string }, command: Command): Promise<void> {
  return withPublisher(command, async (pipeline) => {
    await pipeline.start();
    const { statements, fresh } = await closeMonth(pipeline, month, cardOf(pipeline.config));
    printRows(['number', 'month', 'customer', 'total', 'currency'], statements, format);
    for (const note of fresh ? notesOf(statements) : [`${month} was closed before, and stays as it was.`]) say(printable(note));
  });
}

export function addBillingCommands(program: Command): void {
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
    .action(report);

  billing
    .command('close')
    .summary("freeze and number a month's statements")
    .description(
      "Freeze and number a complete month's statements, with their rates. This cannot be undone: a later restatement becomes a correction in the next open month.",
    )
    .addOption(monthOption())
    .addOption(formatOption())
    .action(close);

  billing
    .command('forecast')
    .description('show what is left of each quota, and when it runs out')
    .addOption(formatOption())
    .action(({ format }: Printing, command: Command) =>
      withTables(command, async ({ config, backends }) => {
        const rows = await readForecast(backends.database, accountOf(config));
        printRows(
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
        if (rows.length === 0) say('No quota is known. They come from the usage source: see `threatweir status`.');
      }),
    );
}
