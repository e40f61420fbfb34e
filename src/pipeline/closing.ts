import type { RateCard } from '../billing/rate-card.js';
import { closingKey, readStatements, type Statement } from '../billing/statements.js';
import { accountOf } from '../config/index.js';
import { Failure } from '../core/failure.js';
import { stringifyJson } from '../core/json.js';
import { rawPage, type PageSet } from '../records/page.js';
import { usage } from '../records/usage.js';
import { RawArchive } from './archive.js';
import { storeNow } from './decisions.js';
import type { Pipeline } from './pipeline.js';
import { readLags } from './sinks.js';

const SOURCE = 'billing';
const MOST_REASONS = 5;

async function freeze({ config, backends }: Pipeline, month: string, card: () => RateCard | null): Promise<PageSet> {
  const account = accountOf(config);
  const refuse = (reasons: string[], remedy: string): Failure =>
    new Failure(
      'refused',
      [`${month} is incomplete, so it was not closed:`, ...reasons.slice(0, MOST_REASONS)].join('\n  ') + `\n${remedy}`,
    );
  if ((await readLags(backends)).some(({ sink, kind, lag }) => sink === 'postgres' && kind === usage.name && lag > 0))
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

/** Closes a month, or restores from the archive one that was closed before. `fresh` tells which. */
export async function closeMonth(
  pipeline: Pipeline,
  month: string,
  card: () => RateCard | null,
): Promise<{ statements: Statement[]; fresh: boolean }> {
  const { config, backends, publisher } = pipeline;
  const account = accountOf(config);
  const key = closingKey(account, month);
  const archive = new RawArchive(backends.objects);
  const earlier = await archive.read(key);
  const unlessClosedMeanwhile = async (error: unknown): Promise<PageSet> => {
    const closed = await archive.read(key);
    if (closed) return closed;
    throw error;
  };
  const offered = earlier ?? (await freeze(pipeline, month, card).catch(unlessClosedMeanwhile));
  const set = await publisher.publishFirst(key, offered);
  await storeNow(backends.database, set, key);
  return { statements: await readStatements(backends, account, month, card), fresh: !earlier && set === offered };
}
