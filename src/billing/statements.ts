import Big from 'big.js';
import type { Database, Sql } from '../backends/database/database.js';
import type { Objects } from '../backends/objects/objects.js';
import { addMonths, firstDayOf } from '../core/calendar.js';
import { groupBy } from '../core/collections.js';
import { Failure } from '../core/failure.js';
import { backdatedKey } from '../records/recorder.js';
import { byKeys, isZero, negateQuantities, totalsBy, UNASSIGNED, type Line } from './lines.js';
import { negated, sumAmounts } from './money.js';
import { fingerprintOf, readCoverage, readMonthUsage } from './month-usage.js';
import { checkFigures, checkLines, type Note } from './notes.js';
import type { RateCard } from './rate-card.js';
import { activeCustomers, rateMonth } from './rating.js';

/** What one customer owes for one month, in one currency. */
export interface Statement {
  account: string;
  month: string;
  /** `number` and `closed_at` are null until the month is closed. */
  number: string | null;
  closed_at: string | null;
  customer: string;
  currency: string | null;
  total: string | null;
  lines: Line[];
  /** The names of the statement's products, by code. */
  products: Record<string, string>;
  notes: Omit<Note, 'customer'>[];
  /** The rate card, without the other customers. */
  rates: RateCard | null;
  /** A fingerprint of the stored usage of each month that this statement bills or corrects. */
  basis: Record<string, string>;
}

export function statusOf({ number, notes }: Statement): 'closed' | 'incomplete' | 'open' {
  return number ? 'closed' : notes.some(({ incomplete }) => incomplete) ? 'incomplete' : 'open';
}

/** Returns each closed month with its `basis`. Throws if the database lacks statements of an archived month. */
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
 * Rates a closed month again with its stored rate card, and subtracts all that was billed for it in the months `billedIn`.
 * Returns undefined if the database has lost days that were billed, because those must not be credited.
 */
async function correctionsFor(sql: Sql, account: string, month: string, billedIn: string[]): Promise<Line[] | undefined> {
  const statements: Statement[] = [];
  for (const closed of billedIn) statements.push(...(await readClosed(sql, account, closed)));
  const cards = statements.flatMap((statement) => (statement.month === month && statement.rates) || []);
  const customers = new Map(cards.flatMap((card) => card.customers).map((customer) => [customer.name, customer]));
  const frozen = cards[0] ? { ...cards[0], customers: [...customers.values()] } : null;
  const billed = statements.flatMap((statement) =>
    statement.lines.filter(({ corrects }) => (corrects ?? statement.month) === month),
  );
  const credits = billed.map((line) => ({ ...line, ...negateQuantities(line), amount: line.amount && negated(line.amount) }));
  const usage = await readMonthUsage(sql, account, month);
  if (billed.some(({ day, username }) => day && username && !usage.days.get(username)?.has(day))) return undefined;
  const due = rateMonth(usage, frozen);
  return totalsBy([...due, ...credits], ['customer', 'charge', 'username', 'product', 'per', 'currency'])
    .filter((change) => !isZero(change) || !Big(change.amount ?? 0).eq(0))
    .map((change) => ({ ...change, day: null, corrects: month }));
}

function assembleStatements(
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
  // A month without usage still needs one statement, so that it can be closed. Pseudo-customers, in parentheses, come last.
  const customers = named.length > 0 ? named.sort().sort((a, b) => +/^\(.*\)$/.test(a) - +/^\(.*\)$/.test(b)) : [UNASSIGNED];
  return customers.flatMap((customer) => {
    const customerRates = active.get(customer);
    // A correction stays in the currency of its own month.
    const byCurrency = groupBy(byCustomer.get(customer) ?? [], (line) => line.currency ?? currency);
    if (customerRates || byCurrency.size === 0) byCurrency.set(currency, byCurrency.get(currency) ?? []);
    return [...byCurrency].map(([inCurrency, currencyLines]) => ({
      ...common,
      number: null,
      closed_at: null,
      customer,
      currency: inCurrency,
      total:
        currencyLines.length === 0 && customerRates && card
          ? (0).toFixed(card.decimals)
          : sumAmounts(currencyLines.map(({ amount }) => amount)),
      lines: currencyLines,
      products: Object.fromEntries(
        Object.entries(common.products).filter(([code]) => currencyLines.some(({ product }) => product === code)),
      ),
      notes: [...(notesOf.get(null) ?? []), ...(notesOf.get(customer) ?? [])]
        .map(({ text, incomplete }) => ({ text, incomplete }))
        .filter(({ text }, index, all) => text !== all[index - 1]?.text),
      rates: card && { ...card, customers: customerRates ? [customerRates] : [] },
    }));
  });
}

async function draftStatements(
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
  // A closed month is corrected in the next open month, so this one takes the corrections of the closed months just before it.
  for (let closed = addMonths(month, -1); closings.has(closed); closed = addMonths(closed, -1)) {
    const billedIn = [...closings.keys()].filter((billedMonth) => closings.get(billedMonth)?.[closed]);
    const fingerprint = await fingerprintOf(sql, account, closed);
    if (fingerprint === closings.get(billedIn.at(-1) ?? '')?.[closed]) continue;
    const corrections = await correctionsFor(sql, account, closed, billedIn);
    const text = `The database has lost figures of ${closed}, so corrections to it wait until they are restored.`;
    if (corrections) [lines, basis[closed]] = [lines.concat(corrections), fingerprint];
    else notes.push({ customer: null, text, incomplete: false });
  }
  return assembleStatements(
    { account, month, basis, products: usage.products },
    lines,
    [...notes, ...checkLines(lines, card)],
    card,
  );
}

const ARCHIVE = 'raw/billing/';

/** The archive key of a closed month. Every process computes the same key, so only one of them can close the month. */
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

/** Returns a closed month's stored statements, or drafts an open month's. `card` is called only for an open month. */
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
    return closings.has(month) ? readClosed(sql, account, month) : draftStatements(sql, account, month, card(), closings);
  });
}
