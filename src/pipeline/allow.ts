import { Failure } from '../core/failure.js';
import { isoTime } from '../core/time.js';
import { findIndicators } from '../intel/find.js';
import { allowances } from '../intel/sightings.js';
import { readValue } from '../intel/value.js';
import type { AllowDecision } from '../records/allow.js';
import type { Envelope } from '../records/kind.js';
import { putOnRecord } from './decisions.js';
import type { Pipeline } from './pipeline.js';

export type Decision = Omit<AllowDecision, keyof Envelope>;

export interface Deciding {
  action: 'add' | 'remove';
  author: string;
  reason?: string;
  expires?: number;
}

/** The entries that a value stands for. To remove a file is to remove whichever of its hashes are listed. */
async function entriesOf({ backends: { database }, config }: Pipeline, given: string, { action }: Deciding): Promise<string[]> {
  const value = readValue(given);
  const shown = JSON.stringify(given.slice(0, 200));
  if (!value || value.type === 'host' || value.type === 'ip')
    throw new Failure('usage', `${shown} is not a hash or a URL`, {
      remedy: 'A verdict belongs to a URL, so a whole host cannot be allowed.',
    });
  if (action === 'add') return value.forms;
  const known = await findIndicators(database, value.forms, { active_for: config.intel.active_for, private: true });
  const names = [...known.values()].flatMap(({ sha1, sha256, md5 }) => [sha1, sha256, md5].filter((hash) => hash !== null));
  const listed = await allowances(database, new Set([...value.forms, ...names]));
  if (listed.length > 0) return listed.map((entry) => entry.value);
  throw new Failure('not_found', `${shown} is not on the allow-list`, { remedy: '`threatweir allow list` shows what is.' });
}

/** Puts a change to the allow-list on record, for all the values or for none. It holds as soon as this resolves. */
export async function decide(pipeline: Pipeline, given: string[], deciding: Deciding): Promise<Decision[]> {
  const { action, author, reason = null, expires } = deciding;
  const { database } = pipeline.backends;
  const values = new Set<string>();
  for (const one of given) for (const value of await entriesOf(pipeline, one, deciding)) values.add(value);
  // After every earlier decision, even if that was made where the clock is ahead.
  const [last] = await database.query<{ at: Date | null }>('SELECT max(decided_at) AS at FROM threatweir.allow_decisions');
  const decided_at = new Date(Math.max(Date.now(), Number(last?.at) + 1)).toISOString();
  const expires_at = expires === undefined ? null : isoTime(expires);
  const decisions = [...values].map((value) => ({
    action,
    type: readValue(value)?.type ?? 'url',
    value,
    author,
    reason,
    decided_at,
    expires_at,
  }));
  await putOnRecord(pipeline, 'allow', decisions);
  return decisions;
}
