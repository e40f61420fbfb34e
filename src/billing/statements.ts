import Big from 'big.js';
import type { Database, Sql } from '../backends/database/database.js';
import type { Objects } from '../backends/objects/objects.js';
import { addMonths, firstDayOf } from '../core/calendar.js';
import { groupBy } from '../core/collections.js';
import { Failure } from '../core/failure.js';
import { backdatedKey } from '../records/recorder.js';
import { byKeys, isNothing, opposite, totalsBy, UNASSIGNED, type Line } from './lines.js';
import { negated, sumAmounts } from './money.js';
import { fingerprintOf, readCoverage, readMonthUsage } from './month-usage.js';
import { checkFigures, checkLines, type Note } from './notes.js';
import type { RateCard } from './rate-card.js';
import { activeCustomers, rateMonth } from './rating.js';

/** What one customer owes for one month, in one currency. */
export interface Statement {
  account: string;
  month: string;
  /** Both are null until the month is closed. */
  number: string | null;
  closed_at: string | null;
  customer: string;
  currency: string | null;
  total: string | null;
  lines: Line[];
  /** The names of its products, by code. */
  products: Record<string, string>;
  notes: Omit<Note, 'customer'>[];
  /** The card, without the other customers. */
  rates: RateCard | null;
  /** For each month that it accounts for, a fingerprint of the usage that was stored. */
  basis: Record<string, string>;
}

export function statusOf({ number, notes }: Statement): 'closed' | 'incomplete' | 'open' {
  return number ? 'closed' : notes.some(({ incomplete }) => incomplete) ? 'incomplete' : 'open';
}

/** The closed months, each with the months that it accounts for. */
async function readClosings(sql: Sql, account: string, archived: string[]): Promise<Map<string, Statement['basis']>> {
  const rows = await sql.query<Pick<Statement, 'month' | 'basis'> & { whole: boolean }>(
    `SELECT month, basis, count(*) = max(month_statements) AS whole FROM threatweir.billing_statements
     WHERE account = $1 GROUP BY month, basis ORDER BY month`,
    [account],
  );
  const partial = archived.find((month) => !rows.some((row) => row.month === month && row.whole));
  if (!partial) return new Map(rows.map(({ month, basis }) => [month, basis]));
  throw new Failure('unavailable', `${partial} is closed, but the database lacks some or all of its statements`, {
    remedy: `Run \`threatweir billing close --month ${partial}\` to restore them from the archive.`,
  });
}

async function readClosed(sql: Sql, account: string, month: string): Promise<Statement[]> {
  const rows = await sql.query<Omit<Statement, 'closed_at'> & { closed_at: Date }>(
    `SELECT account, month, number, closed_at, customer, currency, total, lines, products, notes, rates, basis
     FROM threatweir.billing_statements WHERE account = $1 AND month = $2 ORDER BY length(number), number`,
    [account, month],
  );
  return rows.map((row) => ({ ...row, closed_at: row.closed_at.toISOString() }));
}

/**
 * The closed month rated again under its frozen card, less all that was billed for it in the months `billedIn`.
 * Undefined if the database has lost days that were billed, which must not be credited.
 */
async function correct(sql: Sql, account: string, month: string, billedIn: string[]): Promise<Line[] | undefined> {
  const statements: Statement[] = [];
  for (const closed of billedIn) statements.push(...(await readClosed(sql, account, closed)));
  const cards = statements.flatMap((statement) => (statement.month === month && statement.rates) || []);
  const customers = new Map(cards.flatMap((card) => card.customers).map((customer) => [customer.name, customer]));
  const frozen = cards[0] ? { ...cards[0], customers: [...customers.values()] } : null;
  const billed = statements.flatMap((statement) =>
    statement.lines.filter(({ corrects }) => (corrects ?? statement.month) === month),
  );
  const credits = billed.map((line) => ({ ...line, ...opposite(line), amount: line.amount && negated(line.amount) }));
  const usage = await readMonthUsage(sql, account, month);
  if (billed.some(({ day, username }) => day && username && !usage.days.get(username)?.has(day))) return undefined;
  const due = rateMonth(usage, frozen);
  return totalsBy([...due, ...credits], ['customer', 'charge', 'username', 'product', 'per', 'currency'])
    .filter((change) => !isNothing(change) || !Big(change.amount ?? 0).eq(0))
    .map((change) => ({ ...change, day: null, corrects: month }));
}

function assemble(
  common: Pick<Statement, 'account' | 'month' | 'basis' | 'products'>,
  lines: Line[],
  notes: Note[],
  card: RateCard | null,
): Statement[] {
  const currency = card?.currency ?? null;
  const active = new Map(activeCustomers(card, common.month).map((customer) => [customer.name, customer]));
  const byCustomer = groupBy(
    lines.toSorted(byKeys('corrects', 'day', 'username', 'product', 'charge', 'per')),
    ({ customer }) => customer,
  );
  const notesOf = groupBy(notes, ({ customer }) => customer);
  const named = [...new Set([...active.keys(), ...byCustomer.keys(), ...[...notesOf.keys()].filter((name) => name !== null)])];
  // A month without any usage still needs a statement, to be closed by. Those in parentheses come last.
  const customers = named.length > 0 ? named.sort().sort((a, b) => +/^\(.*\)$/.test(a) - +/^\(.*\)$/.test(b)) : [UNASSIGNED];
  return customers.flatMap((customer) => {
    const own = active.get(customer);
    // A correction stays in the currency of its own month.
    const byCurrency = groupBy(byCustomer.get(customer) ?? [], (line) => line.currency ?? currency);
    if (own || byCurrency.size === 0) byCurrency.set(currency, byCurrency.get(currency) ?? []);
    return [...byCurrency].map(([inCurrency, its]) => ({
      ...common,
      number: null,
      closed_at: null,
      customer,
      currency: inCurrency,
      total: its.length === 0 && own && card ? (0).toFixed(card.decimals) : sumAmounts(its.map(({ amount }) => amount)),
      lines: its,
      products: Object.fromEntries(
        Object.entries(common.products).filter(([code]) => its.some(({ product }) => product === code)),
      ),
      notes: [...(notesOf.get(null) ?? []), ...(notesOf.get(customer) ?? [])]
        .map(({ text, incomplete }) => ({ text, incomplete }))
        .filter(({ text }, index, all) => text !== all[index - 1]?.text),
      rates: card && { ...card, customers: own ? [own] : [] },
    }));
  });
}

async function draft(
  sql: Sql,
  account: string,
  month: string,
  card: RateCard | null,
  closings: Map<string, Statement['basis']>,
): Promise<Statement[]> {
  const usage = await readMonthUsage(sql, account, month);
  const coverage = await readCoverage(sql, account);
  const basis = { [month]: await fingerprintOf(sql, account, month) };
  let lines = rateMonth(usage, card);
  const notes = checkFigures(usage, coverage, card);
  // This is the next open month of each closed one in the run before it.
  for (let closed = addMonths(month, -1); closings.has(closed); closed = addMonths(closed, -1)) {
    const billedIn = [...closings.keys()].filter((its) => closings.get(its)?.[closed]);
    const fingerprint = await fingerprintOf(sql, account, closed);
    if (fingerprint === closings.get(billedIn.at(-1) ?? '')?.[closed]) continue;
    const corrections = await correct(sql, account, closed, billedIn);
    const text = `The database has lost figures of ${closed}, so corrections to it wait until they are restored.`;
    if (corrections) [lines, basis[closed]] = [lines.concat(corrections), fingerprint];
    else notes.push({ customer: null, text, incomplete: false });
  }
  return assemble({ account, month, basis, products: usage.products }, lines, [...notes, ...checkLines(lines, card)], card);
}

const ARCHIVE = 'raw/billing/';

/** Where a closed month is archived. It is the same for every process, so that only one of them can close the month. */
export const closingKey = (account: string, month: string): string =>
  backdatedKey('billing', firstDayOf(month), 'close', account);

async function archivedMonths(objects: Objects, account: string): Promise<string[]> {
  const months: string[] = [];
  for await (const { key } of objects.list(ARCHIVE)) {
    const month = /dt=(\d{4}-\d\d)/.exec(key)?.[1] ?? '';
    if (key === closingKey(account, month)) months.push(month);
  }
  return months;
}

/** A closed month's statements as they were frozen, or an open month's as they stand. Only the latter needs the card. */
export async function readStatements(
  { database, objects }: { database: Database; objects: Objects },
  account: string,
  month: string,
  card: () => RateCard | null,
): Promise<Statement[]> {
  const archived = (await archivedMonths(objects, account)).filter((closed) => closed <= month);
  return database.transaction(async (sql) => {
    await sql.script('SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY');
    const closings = await readClosings(sql, account, archived);
    return closings.has(month) ? readClosed(sql, account, month) : draft(sql, account, month, card(), closings);
  });
}
