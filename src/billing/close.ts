import { accountOf } from '../config/index.js';
import { chunks } from '../core/collections.js';
import { Failure } from '../core/failure.js';
import { stringifyJson } from '../core/json.js';
import { readLags } from '../pipeline/consuming/lag.js';
import type { Services } from '../pipeline/services.js';
import { rawPage, type PageSet } from '../records/page.js';
import { usage } from '../records/usage.js';
import { Books, readStatements, type LoadCard } from './books.js';
import { closingKey } from './closed-months.js';
import { BILLING_SOURCE } from './journal.js';
import type { Statement } from './statement.js';

const MAX_REASONS = 5;

/** A page is read as one string, whose length is limited. */
const LINES_IN_A_PAGE = 10_000;

export interface Closing {
  month: string;
  card: LoadCard;
  author: string;
  /** Is given the draft, and rejects if the month is not to be closed with it. */
  review(statements: Statement[]): Promise<void>;
}

/** Drafts the month's statements. Rejects if it is incomplete. */
async function completeDraft(services: Services, books: Books, { month, card }: Closing): Promise<Statement[]> {
  const refuse = (reasons: string[], remedy: string): Failure =>
    new Failure(
      'refused',
      [`${month} is incomplete, so it was not closed:`, ...reasons.slice(0, MAX_REASONS)].join('\n  ') + `\n${remedy}`,
    );
  if ((await readLags(services)).some(({ sink, kind, lag }) => sink === 'postgres' && kind === usage.name && lag > 0))
    throw refuse(
      ['Some usage has been fetched, and has not reached the database.'],
      'Let `threatweir run` catch up, and try again.',
    );
  if (books.closings.has(month)) throw new Failure('refused', `${month} is closed already`);
  const statements = await books.statements(month, card);
  const reasons = new Set(statements.flatMap(({ notes }) => notes.flatMap(({ incomplete, text }) => (incomplete ? text : []))));
  if (reasons.size === 0) return statements;
  throw refuse(
    [...reasons],
    'Run the usage source once the month has ended; `threatweir status` shows what fails. For days before its start, run `threatweir backfill usage`.',
  );
}

/** Ends the month's journal, and resolves to the statements that have all its entries. */
async function seal(services: Services, closing: Closing): Promise<Statement[]> {
  const { month, author } = closing;
  const books = await Books.open(services, month);
  const statements = await completeDraft(services, books, closing);
  await closing.review(statements);
  const isSealed =
    books.journal.isSealed(month) || (await books.journal.add(services, month, { type: 'close', author, reason: null }));
  return isSealed ? statements : seal(services, closing);
}

function closingPages(account: string, month: string, statements: Statement[]): PageSet {
  const closed_at = new Date().toISOString();
  const prefix = account === 'default' ? month : `${account}-${month}`;
  const numbered = statements.map((statement, index) => ({
    ...statement,
    number: `${prefix}-${String(index + 1).padStart(3, '0')}`,
    month_statements: statements.length,
    closed_at,
  }));
  const pages = [...chunks(numbered, LINES_IN_A_PAGE, ({ lines }) => lines.length + 1)].map((some) =>
    rawPage('closed_month', {}, Buffer.from(stringifyJson(some))),
  );
  return { source: BILLING_SOURCE, stream: account, pages };
}

/** Closes a month. A month that was closed before is restored from the archive instead, and then `fresh` is false. */
export async function closeMonth(services: Services, closing: Closing): Promise<{ statements: Statement[]; fresh: boolean }> {
  const { config, archive, recorder } = services;
  const { month, card } = closing;
  const account = accountOf(config);
  const key = closingKey(account, month);
  let earlier = await archive.read(key);
  const unlessClosedMeanwhile = async (error: unknown): Promise<PageSet> => {
    if ((earlier = await archive.read(key))) return earlier;
    throw error;
  };
  const offered =
    earlier ?? (await seal(services, closing).then((draft) => closingPages(account, month, draft), unlessClosedMeanwhile));
  const set = await recorder.record(offered, key);
  return { statements: await readStatements(services, month, card), fresh: !earlier && set === offered };
}
