import type { Table } from '../backends/database/database.js';
import { groupBy } from '../core/collections.js';
import { Failure } from '../core/failure.js';
import { totalsBy } from './lines.js';
import { sumAmounts } from './money.js';
import { statusOf, type Statement } from './statements.js';

/** The column that each `--by` adds to the customer. */
export const BREAKDOWNS = { customer: [], user: ['username'], product: ['product'], day: ['day'] } as const;
export type Breakdown = keyof typeof BREAKDOWNS;

export function statementsOfCustomer(statements: Statement[], name: string): Statement[] {
  const own = statements.filter(({ customer }) => customer === name);
  if (own.length > 0) return own;
  const names = [...new Set(statements.map(({ customer }) => customer))];
  throw new Failure('usage', `${name} has no statement in ${statements[0]?.month}`, {
    remedy: `Choose from: ${names.slice(0, 50).join(', ')}.`,
  });
}

/** Builds the report's table. The amounts of its rows add up to the statements' totals. */
export function reportTable(statements: Statement[], by: Breakdown): Table {
  const keys = [...BREAKDOWNS[by], 'charge', 'corrects'] as const;
  const rows = statements.flatMap((statement) => {
    const { month, number, customer, currency, lines, total } = statement;
    const heading = [month, number, statusOf(statement), customer];
    const totals = totalsBy(lines, [...keys]).sort((a, b) => +!!a.corrects - +!!b.corrects);
    if (totals.length === 0 && total !== null)
      return [[...heading, ...BREAKDOWNS[by].map(() => null), 'usage', null, 0, null, total, currency]];
    return totals.map((row) => [...heading, ...keys.map((key) => row[key]), row.queries, row.used_bytes, row.amount, currency]);
  });
  return { columns: ['month', 'statement', 'status', 'customer', ...keys, 'queries', 'used_bytes', 'amount', 'currency'], rows };
}

/** The total in each currency. */
export function grandTotals(statements: Statement[]): { currency: string; total: string }[] {
  return [...groupBy(statements, ({ currency }) => currency)].flatMap(([currency, group]) => {
    const total = sumAmounts(group.map((statement) => statement.total));
    return currency && total ? { currency, total } : [];
  });
}

/** Lists each note once, prefixed with its customers' names unless every statement has it. */
export function notesOf(statements: Statement[]): string[] {
  const all = statements.flatMap(({ customer, notes }) => notes.map(({ text }) => ({ customer, text })));
  return [...groupBy(all, ({ text }) => text)].map(([text, group]) =>
    group.length === statements.length ? text : `${[...new Set(group.map(({ customer }) => customer))].join(', ')}: ${text}`,
  );
}
