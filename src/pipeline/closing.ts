import type { RateCard } from '../billing/rate-card.js';
import { readStatements, type Statement } from '../billing/statements.js';
import { accountOf } from '../config/index.js';
import { firstDayOf } from '../core/calendar.js';
import { Failure } from '../core/failure.js';
import { stringifyJson } from '../core/json.js';
import { digest } from '../records/kind.js';
import { rawPage, type PageSet } from '../records/page.js';
import { billingStatements, usage } from '../records/usage.js';
import { PostgresSink } from '../sinks/postgres.js';
import { eventsOf } from '../transforms/events.js';
import { RawArchive } from './archive.js';
import type { Pipeline } from './pipeline.js';
import { readLags } from './sinks.js';

const SOURCE = 'billing';
const MOST_REASONS = 5;

/** The same for every process that closes this month, so that only one of them can. */
const keyOf = (account: string, month: string): string =>
  `raw/${SOURCE}/dt=${firstDayOf(month)}/000000000-close-${digest(account)}.gz`;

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
  const statements = await readStatements(backends.database, account, month, card);
  if (statements.some(({ number }) => number)) throw new Failure('refused', `${month} is closed already`);
  const reasons = new Set(statements.flatMap(({ notes }) => notes.flatMap(({ incomplete, text }) => (incomplete ? text : []))));
  if (reasons.size > 0)
    throw refuse([...reasons], 'Once the month has ended, run the usage source; `threatweir status` shows what fails.');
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
  const key = keyOf(account, month);
  const earlier = await new RawArchive(backends.objects).read(key);
  const offered = earlier ?? (await freeze(pipeline, month, card));
  const set = await publisher.publishFirst(key, offered);
  // The sinks may not be running, and the month must read as closed from now on.
  const events = eventsOf(set, key).flatMap(({ kind, event }) => (kind === billingStatements ? event : []));
  await new PostgresSink(backends.database).write(billingStatements, events);
  return { statements: await readStatements(backends.database, account, month, card), fresh: !earlier && set === offered };
}
