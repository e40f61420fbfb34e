import { Failure } from '../core/failure.js';
import { isoTime } from '../core/time.js';
import type { Services } from '../pipeline/services.js';
import type { AllowDecision } from '../records/allow.js';
import type { Envelope } from '../records/kind.js';
import { recordDecisions } from '../records/recorder.js';
import { findIndicators } from './find.js';
import { readAllowEntries } from './sightings.js';
import { readValue, SEVERAL_VALUES } from './value.js';

export type Decision = Omit<AllowDecision, keyof Envelope>;

type AllowServices = Pick<Services, 'config' | 'backends' | 'recorder'>;

export interface AllowChange {
  action: 'add' | 'remove';
  author: string;
  reason?: string;
  expires?: number;
}

/** The allow-list entries that a given value stands for. Removing a file removes every one of its hashes that is listed. */
async function entriesOf(
  { backends: { database }, config }: AllowServices,
  given: string,
  { action }: AllowChange,
): Promise<string[]> {
  const value = readValue(given);
  const shown = JSON.stringify(given.slice(0, 200));
  if (!value || value.type === 'host' || value.type === 'ip')
    throw new Failure('usage', `${shown} is not a hash or a URL`, {
      remedy: 'A verdict belongs to a URL, so a whole host cannot be allowed.',
    });
  if (action === 'add' && !value.maybeSeveral) return value.forms;
  const known = await findIndicators(database, value.forms, { active_for: config.intel.active_for, private: true });
  if (action === 'add' && known.size > 0) return value.forms;
  const names = [...known.values()].flatMap(({ sha1, sha256, md5 }) => [sha1, sha256, md5].filter((hash) => hash !== null));
  const listed = await readAllowEntries(database, new Set([...value.forms, ...names]));
  if (listed.length > 0) return listed.map((entry) => entry.value);
  if (value.maybeSeveral && known.size === 0)
    throw new Failure('usage', `${shown} is not one hash or URL`, { remedy: SEVERAL_VALUES });
  throw new Failure('not_found', `${shown} is not on the allow-list`, { remedy: '`threatweir allow list` shows what is.' });
}

/** Records a change to the allow-list, for all the values or for none. The change is in force as soon as this resolves. */
export async function changeAllowList(services: AllowServices, given: string[], change: AllowChange): Promise<Decision[]> {
  const { action, author, reason = null, expires } = change;
  const { database } = services.backends;
  const values = new Set<string>();
  for (const one of given) for (const value of await entriesOf(services, one, change)) values.add(value);
  // The decision is dated after every earlier one, even one that was made on a host whose clock is ahead.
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
  await recordDecisions(services.recorder, 'allow', decisions);
  return decisions;
}
