import type { Table } from '../backends/database/database.js';
import { groupBy } from '../core/collections.js';
import { Failure } from '../core/failure.js';
import { totalsBy, type Line } from './lines.js';
import { sumAmounts } from './money.js';
import { statusOf, type Statement } from './statement.js';

/** The column that each `--by` adds to the customer. */
export const BREAKDOWNS = { customer: [], user: ['username'], product: ['product'], day: ['day'] } as const;
export type Breakdown = keyof typeof BREAKDOWNS;

export function statementsOfCustomer(statements: Statement[], name: string): Statement[] {
  const own = statements.filter(({ customer }) => customer === name);
  if (own.length > 0) return own;
  const names = [...new Set(statements.map(({ customer }) => customer))];
  throw new Failure('usage', `${name} has no statement in ${statements[0]?.month}`, {
    status: 404,
    remedy: `Choose from: ${names.slice(0, 50).join(', ')}.`,
  });
}

/** A month's own charges come first, then the corrections, the adjustments and the tax. */
export function inPrintedOrder<Row extends Pick<Line, 'charge' | 'corrects'>>(rows: Row[]): Row[] {
  const place = ({ charge, corrects }: Row): number => (charge === 'tax' ? 3 : charge === 'adjustment' ? 2 : corrects ? 1 : 0);
  return rows.toSorted((a, b) => place(a) - place(b));
}

/** The columns that are empty unless the card or a clerk has made use of them. */
export const OPTIONAL_COLUMNS = ['tasks', 'files', 'description', 'author', 'cost_center'];

/** The figures of the whole statement, which each of its rows repeats. */
export const STATEMENT_COLUMNS = ['net', 'tax', 'total'];

/** Builds the report's table. The amounts of its rows add up to the statements' totals. */
export function reportTable(statements: Statement[], by: Breakdown): Table {
  const keys = [...BREAKDOWNS[by], 'charge', 'corrects'] as const;
  const sums = ['queries', 'used_bytes', 'amount', 'currency'];
  const columns = ['month', 'statement', 'status', 'customer', ...keys, ...sums, ...OPTIONAL_COLUMNS, ...STATEMENT_COLUMNS];
  const rows = statements.flatMap((statement) => {
    const { month, number, customer, currency, cost_center, lines, net, tax, total } = statement;
    const heading = { month, statement: number, status: statusOf(statement), customer, currency, cost_center, net, tax, total };
    const totals = inPrintedOrder(totalsBy(lines, [...keys, 'description', 'author']));
    const own = totals.length === 0 && total !== null ? [{ charge: 'usage', queries: 0, amount: total }] : totals;
    return own.map((figures) => {
      const row: Record<string, unknown> = { ...heading, ...figures };
      return columns.map((column) => row[column] ?? null);
    });
  });
  return { columns, rows };
}

/** The sums in each currency. */
export function grandTotals(
  statements: Statement[],
): { currency: string; net: string | null; tax: string | null; total: string }[] {
  return [...groupBy(statements, ({ currency }) => currency)].flatMap(([currency, group]) => {
    const [net, tax, total] = (['net', 'tax', 'total'] as const).map((name) =>
      sumAmounts(group.map((statement) => statement[name])),
    );
    return currency && total ? { currency, net: net ?? null, tax: tax ?? null, total } : [];
  });
}

/** Lists each note once, prefixed with its customers' names unless every statement has it. */
export function notesOf(statements: Statement[]): string[] {
  const all = statements.flatMap(({ customer, notes }) => notes.map(({ text }) => ({ customer, text })));
  return [...groupBy(all, ({ text }) => text)].map(([text, group]) =>
    group.length === statements.length ? text : `${[...new Set(group.map(({ customer }) => customer))].join(', ')}: ${text}`,
  );
}
