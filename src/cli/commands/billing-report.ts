import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Option, type Command } from 'commander';
import type { Table } from '../../backends/database/database.js';
import { readStatements } from '../../billing/books.js';
import { fileNames } from '../../billing/file-names.js';
import { focusTable } from '../../billing/focus.js';
import { statementsPage } from '../../billing/html.js';
import { configuredCard } from '../../billing/rate-card.js';
import {
  BREAKDOWNS,
  grandTotals,
  notesOf,
  OPTIONAL_COLUMNS,
  reportTable,
  STATEMENT_COLUMNS,
  statementsOfCustomer,
  type Breakdown,
} from '../../billing/report.js';
import type { Statement } from '../../billing/statement.js';
import { parseMonth } from '../../core/calendar.js';
import { chunks, groupBy } from '../../core/collections.js';
import { describe, Failure } from '../../core/failure.js';
import { argument } from '../arguments.js';
import type { Cli } from '../cli.js';
import { withTables } from '../context.js';
import { formatOption, tableLines } from '../output.js';
import { printable } from '../printable.js';

const EXTENSIONS = { table: 'txt', json: 'json', csv: 'csv', html: 'html', focus: 'focus.csv' };

interface ReportOptions {
  month: string;
  customer?: string;
  by: Breakdown;
  format: keyof typeof EXTENSIONS;
  outDir?: string;
}

export const monthOption = (): Option =>
  new Option('--month <YYYY-MM>', 'the month, in UTC').argParser(argument(parseMonth)).makeOptionMandatory();

/** A table for reading leaves out the columns that are not in use, and has the sums below it. */
function narrowed({ columns, rows }: Table): Table {
  const isShown = columns.map(
    (name, index) =>
      !STATEMENT_COLUMNS.includes(name) && (!OPTIONAL_COLUMNS.includes(name) || rows.some((row) => row[index] !== null)),
  );
  const shown = <T>(cells: T[]): T[] => cells.filter((_, index) => isShown[index]);
  return { columns: shown(columns), rows: rows.map(shown) };
}

function* render(statements: Statement[], { month, by, format }: ReportOptions): Iterable<string> {
  if (format === 'html') yield statementsPage(statements, month, by);
  else if (format === 'focus') yield* tableLines(focusTable(statements), 'csv');
  else if (format !== 'table') yield* tableLines(reportTable(statements, by), format);
  else {
    yield* tableLines(narrowed(reportTable(statements, by)), format);
    const sums = grandTotals(statements).flatMap(({ net, tax, total, currency }) =>
      [...(tax ? [`Net: ${net}`, `Tax: ${tax}`] : []), `Total: ${total}`].map((sum) => `${sum} ${currency}`),
    );
    yield* ['', ...sums, ...notesOf(statements).map(printable)].map((line) => `${line}\n`);
  }
}

function writeEach(cli: Cli, statements: Statement[], directory: string, options: ReportOptions): void {
  const byCustomer = groupBy(statements, ({ customer }) => customer);
  try {
    mkdirSync(directory, { recursive: true });
    for (const [customer, name] of fileNames(options.month, [...byCustomer.keys()])) {
      const file = join(directory, `${name}.${EXTENSIONS[options.format]}`);
      writeFileSync(file, [...render(byCustomer.get(customer) ?? [], options)].join(''));
      cli.print(file);
    }
  } catch (cause) {
    if (!(cause instanceof Error && 'syscall' in cause)) throw cause;
    throw new Failure('refused', `Not every statement was written: ${describe(cause)}`, { remedy: 'Check --out-dir.', cause });
  }
}

function report(cli: Cli, options: ReportOptions): Promise<void> {
  const { month, customer, format, outDir } = options;
  return withTables(cli, async (stores) => {
    const all = await readStatements(stores, month, () => configuredCard(stores.config));
    const statements = customer === undefined ? all : statementsOfCustomer(all, customer);
    if (outDir !== undefined) writeEach(cli, statements, outDir, options);
    else for (const parts of chunks(render(statements, options), 1000)) cli.print(parts.join('').slice(0, -1));
    if (format !== 'table') for (const note of notesOf(statements)) cli.say(printable(note));
  });
}

export function addReportCommand(billing: Command, cli: Cli): void {
  const by = new Option('--by <part>', 'what a row stands for (default: customer, or with --customer or --out-dir product)');
  const outDir = new Option('--out-dir <directory>', 'write one file for each customer there, by default as html');
  billing
    .command('report')
    .description("print a month's statements")
    .addOption(monthOption())
    .option('--customer <name>', 'only this customer, and nothing of the others')
    .addOption(by.choices(Object.keys(BREAKDOWNS)))
    .addOption(outDir.implies({ format: 'html' }))
    .addOption(formatOption('html', 'focus'))
    .action((options: Omit<ReportOptions, 'by'>) =>
      report(cli, { by: (options.customer ?? options.outDir) === undefined ? 'customer' : 'product', ...options }),
    );
}
