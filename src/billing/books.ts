// An account's closed months and journals as they stood at one moment, and the drafts and corrections that follow from them.
import Big from 'big.js';
import { accountOf } from '../config/index.js';
import { addMonths } from '../core/calendar.js';
import { checkNames, respell } from './card-names.js';
import { readClosed, readClosings, type Closings } from './closed-months.js';
import { Journal } from './journal.js';
import { BLANK_LINE, isZero, negateQuantities, totalsBy, type Line } from './lines.js';
import { negated } from './money.js';
import { fingerprintOf, readCoverage, readMonthUsage, readProducts, type MonthUsage } from './month-usage.js';
import { checkEnded, checkFigures, checkLines, checkTasks } from './notes.js';
import { isWorkerProduct, WORKER_PRODUCT_NAMES, type Customer, type RateCard } from './rate-card.js';
import { rateMonth } from './rating.js';
import { assembleStatements, type Draft, type Statement } from './statement.js';
import { WorkerTasks, type BillingStores } from './worker-tasks.js';
import { billsWorkers, countWorkerProblems, readWorkerUsage, type WorkerUse } from './worker-usage.js';

/** The rate card is read only if it is needed, so that a mistake in it does not hide the closed months. */
export type LoadCard = () => RateCard | null;

/** What a closed month has been billed, over all the statements that bill or correct it, and the card that it goes by now. */
export interface Billed {
  lines: Line[];
  card: RateCard | null;
}

interface Rated {
  usage: MonthUsage;
  workers: WorkerUse[];
  /** The days of which the stores have tasks, also if those are another deployment's. */
  workedDays: Set<string>;
  lines: Line[];
}

type Corrections = Pick<Draft, 'lines' | 'notes' | 'basis'> & { customers: Customer[] };

/** The part of a fingerprint that only a month with billed tasks has. */
const TASKS = ' tasks ';

/** The lines that turn `before` into `after`, as corrections to `month`. */
export function differences(after: Line[], before: Line[], month: string): Line[] {
  const credits = before.map((line) => ({
    ...line,
    ...negateQuantities(line),
    amount: line.amount && negated(line.amount),
    list_amount: line.list_amount && negated(line.list_amount),
  }));
  return totalsBy([...after, ...credits], ['customer', 'charge', 'username', 'product', 'per', 'currency'])
    .filter((change) => !isZero(change) || !Big(change.amount ?? 0).eq(0))
    .map((change) => ({ ...change, day: null, corrects: month }));
}

/** Whether the stores have lost days that were billed. Those must not be credited. */
export function hasLostDays(billed: Line[], { usage, workedDays }: Rated, card: RateCard | null): boolean {
  const hasWorkers = billsWorkers(card, usage.month);
  return billed.some(({ day, username, product }) => {
    if (!day || !username) return false;
    return isWorkerProduct(product) ? hasWorkers && !workedDays.has(day) : !usage.days.get(username)?.has(day);
  });
}

export class Books {
  private readonly account: string;
  private readonly tasks: WorkerTasks;

  private constructor(
    private readonly stores: BillingStores,
    readonly closings: Closings,
    readonly journal: Journal,
  ) {
    this.account = accountOf(stores.config);
    this.tasks = new WorkerTasks(stores);
  }

  /** The months after `upTo` need not be whole. The journal is read second, so that it has every entry of a closed month. */
  static async open(stores: BillingStores, upTo?: string): Promise<Books> {
    return new Books(stores, await readClosings(stores, upTo), await Journal.read(stores));
  }

  /** A closed month's stored statements, or the draft of an open month's. */
  async statements(month: string, card: LoadCard): Promise<Statement[]> {
    return this.closings.has(month) ? readClosed(this.stores.backends.database, this.account, month) : this.draft(month, card());
  }

  /** The month in which a closed one is corrected. */
  nextOpenMonth(month: string): string {
    return this.closings.has(month) ? this.nextOpenMonth(addMonths(month, 1)) : month;
  }

  async rate(month: string, card: RateCard | null): Promise<Rated> {
    const usage = await readMonthUsage(this.stores.backends.database, this.account, month);
    const workers = await readWorkerUsage(this.tasks, month, card);
    return { usage, workers, workedDays: this.tasks.workedDays, lines: rateMonth(usage, card, workers) };
  }

  /** Today's card as it would rate a closed month. The month keeps its number of decimals, so that rounding books no difference. */
  async cardToRerate(card: RateCard, before: RateCard | null): Promise<RateCard> {
    const { database } = this.stores.backends;
    const { subjects } = await readCoverage(database, this.account);
    const { decimals } = before?.currency === card.currency ? before : card;
    return { ...respell(card, await readProducts(database, this.account), subjects), decimals };
  }

  /** Tax and adjustments belong to the statement that they are on, and are never corrected. */
  async billed(month: string): Promise<Billed> {
    const statements: Statement[][] = [];
    for (const closed of this.billedIn(month))
      statements.push(await readClosed(this.stores.backends.database, this.account, closed));
    const lines = statements
      .flat()
      .flatMap((statement) => statement.lines.filter(({ corrects }) => (corrects ?? statement.month) === month))
      .filter(({ charge }) => charge !== 'tax' && charge !== 'adjustment');
    const rerate = this.journal.lastRerate(month);
    if (rerate) return { lines, card: await this.journal.cardOf(rerate) };
    const cards = statements.flat().flatMap((statement) => (statement.month === month && statement.rates) || []);
    const customers = new Map(cards.flatMap((card) => card.customers).map((customer) => [customer.name, customer]));
    return { lines, card: cards[0] ? { ...cards[0], customers: [...customers.values()] } : null };
  }

  /** The closed months that bill or correct `month`. */
  private billedIn(month: string): string[] {
    return [...this.closings].flatMap(([closed, basis]) => (basis[month] ? closed : []));
  }

  /** Take it before the month is rated, so that a change in between shows the next time. */
  private async fingerprint(month: string, withTasks: boolean): Promise<string> {
    const rerate = this.journal.lastRerate(month);
    return [
      await fingerprintOf(this.stores.backends.database, this.account, month),
      rerate ? ` rerate ${rerate.month}/${rerate.sequence}` : '',
      withTasks ? TASKS + (await this.tasks.fingerprint(month)) : '',
    ].join('');
  }

  /** A closed month is corrected in the next open month, so `month` takes the corrections of the closed months just before it. */
  private async corrections(month: string): Promise<Corrections> {
    const found: Corrections = { lines: [], notes: [], basis: {}, customers: [] };
    for (let closed = addMonths(month, -1); this.closings.has(closed); closed = addMonths(closed, -1)) {
      const last = this.closings.get(this.billedIn(closed).at(-1) ?? '')?.[closed] ?? '';
      if (last === (await this.fingerprint(closed, last.includes(TASKS)))) continue;
      const { lines, card } = await this.billed(closed);
      const fingerprint = await this.fingerprint(closed, billsWorkers(card, closed));
      const due = await this.rate(closed, card);
      if (hasLostDays(lines, due, card)) {
        const text = `The database has lost figures of ${closed}, so corrections to it wait until they are restored.`;
        found.notes.push({ customer: null, text, incomplete: false });
        continue;
      }
      found.lines = found.lines.concat(differences(due.lines, lines, closed));
      found.customers = (card?.customers ?? []).concat(found.customers);
      found.basis[closed] = fingerprint;
    }
    return found;
  }

  private adjustments(month: string): Line[] {
    return this.journal.of(month).flatMap((entry): Line | [] => {
      if (entry.type !== 'adjustment') return [];
      const { customer, amount, currency, reason, author } = entry;
      return { ...BLANK_LINE, customer, charge: 'adjustment', amount, currency, description: reason, author };
    });
  }

  private async draft(month: string, given: RateCard | null): Promise<Statement[]> {
    const { config, backends } = this.stores;
    const coverage = await readCoverage(backends.database, this.account);
    const products = await readProducts(backends.database, this.account);
    const card = given && respell(given, products, coverage.subjects);
    const hasWorkers = billsWorkers(card, month);
    const fingerprint = await this.fingerprint(month, hasWorkers);
    const { usage, workers, lines: rated } = await this.rate(month, card);
    const corrections = await this.corrections(month);
    const lines = [...rated, ...corrections.lines, ...this.adjustments(month)];
    const isOnlyWorkers =
      hasWorkers && !config.sources.usage && usage.days.size === 0 && card.customers.every(({ users }) => users.length === 0);
    const notes = [
      ...(isOnlyWorkers ? checkEnded(month) : checkFigures(usage, coverage, card)),
      ...(hasWorkers ? checkTasks(workers, rated, await countWorkerProblems(backends.database, month)) : []),
      ...corrections.notes,
      ...checkLines(lines, card),
      ...(card ? checkNames(card, month, products, workers) : []),
    ];
    return assembleStatements({
      ...{ account: this.account, month, lines, notes, card, formerCustomers: corrections.customers },
      basis: { [month]: fingerprint, ...corrections.basis },
      products: { ...usage.products, ...WORKER_PRODUCT_NAMES },
    });
  }
}

export async function readStatements(stores: BillingStores, month: string, card: LoadCard): Promise<Statement[]> {
  return (await Books.open(stores, month)).statements(month, card);
}
