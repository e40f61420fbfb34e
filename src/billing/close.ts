import { accountOf } from '../config/index.js';
import { Failure } from '../core/failure.js';
import { stringifyJson } from '../core/json.js';
import { readLags } from '../pipeline/consuming/lag.js';
import type { Services } from '../pipeline/services.js';
import { rawPage, type PageSet } from '../records/page.js';
import { usage } from '../records/usage.js';
import type { RateCard } from './rate-card.js';
import { closingKey, readStatements, type Statement } from './statements.js';

const SOURCE = 'billing';
const MAX_REASONS = 5;

/** Numbers a complete month's statements, and returns them as a page for the archive. Rejects if the month cannot be closed. */
async function buildClosingPage(services: Services, month: string, card: () => RateCard | null): Promise<PageSet> {
  const { config, backends } = services;
  const account = accountOf(config);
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
  const statements = await readStatements(backends, account, month, card);
  if (statements.some(({ number }) => number)) throw new Failure('refused', `${month} is closed already`);
  const reasons = new Set(statements.flatMap(({ notes }) => notes.flatMap(({ incomplete, text }) => (incomplete ? text : []))));
  if (reasons.size > 0)
    throw refuse(
      [...reasons],
      'Run the usage source once the month has ended; `threatweir status` shows what fails. For days before its start, run `threatweir backfill usage`.',
    );
  const closed_at = new Date().toISOString();
  const prefix = account === 'default' ? month : `${account}-${month}`;
  const numbered = statements.map((statement, index) => ({
    ...statement,
    number: `${prefix}-${String(index + 1).padStart(3, '0')}`,
    month_statements: statements.length,
    closed_at,
  }));
  return { source: SOURCE, stream: account, pages: [rawPage('closed_month', {}, Buffer.from(stringifyJson(numbered)))] };
}

/** Closes a month. A month that was closed before is restored from the archive instead, and then `fresh` is false. */
export async function closeMonth(
  services: Services,
  month: string,
  card: () => RateCard | null,
): Promise<{ statements: Statement[]; fresh: boolean }> {
  const { config, backends, archive, recorder } = services;
  const account = accountOf(config);
  const key = closingKey(account, month);
  const earlier = await archive.read(key);
  const unlessClosedMeanwhile = async (error: unknown): Promise<PageSet> => {
    const closed = await archive.read(key);
    if (closed) return closed;
    throw error;
  };
  const offered = earlier ?? (await buildClosingPage(services, month, card).catch(unlessClosedMeanwhile));
  const set = await recorder.record(offered, key);
  return { statements: await readStatements(backends, account, month, card), fresh: !earlier && set === offered };
}
