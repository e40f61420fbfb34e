// A destination's row: which receiver and which config it goes by, and whether its ledger is to be compared with the store.
import { queryRow, type Database, type Sql } from '../../backends/database/database.js';
import { deleteOldRows } from '../../backends/database/old-rows.js';
import { filterOf, type Destination } from '../../config/destinations.js';
import type { Config } from '../../config/index.js';
import { addressOf } from '../../config/outputs.js';
import { Failure } from '../../core/failure.js';
import { DAY } from '../../core/time.js';
import { quoted } from '../../core/value.js';
import { digest } from '../../records/kind.js';

/** What a destination that has left the config holds is remembered for this long, in case it comes back. */
const FORGET_AFTER = 400 * DAY;

/** The indicator topic is kept current as a destination is. */
export type TopicDestination = Pick<Destination, 'name' | 'send' | 'include_private'> & { type: 'topic'; topic: string };
export type Target = Destination | TopicDestination;

export function targetsOf({ destinations, intel: { indicator_topic: topic, publish_private } }: Config): Target[] {
  const common = { type: 'topic', name: 'intel.indicator_topic', include_private: publish_private } as const;
  return topic ? [...destinations, { ...common, topic, send: ['indicators'] }] : destinations;
}

export function findTarget(config: Config, name: string): Target {
  const targets = targetsOf(config);
  const found = targets.find((target) => target.name.toLowerCase() === name.toLowerCase());
  if (found) return found;
  const names = targets.map((target) => target.name).join(', ');
  throw new Failure('usage', `The config has no destination called ${quoted(name)}`, {
    remedy: names ? `Choose from ${names}.` : 'Add one under `destinations`. See docs/destinations.md.',
  });
}

const placeOf = (target: Target): string => (target.type === 'topic' ? digest(target.topic) : addressOf(target));

/** A digest of all that decides what the receiver is to hold. */
export function settingsOf(target: Target, { intel }: Config): string {
  const { name, send } = target;
  return digest(JSON.stringify([name, placeOf(target), send, filterOf(target), intel.active_for, intel.tlp, intel.refresh]));
}

/** The assignments that ask for a new comparison of every indicator. */
export const COMPARE_ALL = 'compares_all = true, compared_id = NULL, compared_at = NULL, moved_at = now()';

/**
 * Makes this config the destination's, and resolves to the id of its row. A row belongs to an address, so it follows a rename, and
 * is still there when the destination comes back from another address. Only one row of a name has settings.
 * A comparison is asked for, and whatever waits for a retry is tried at once, since the operator may have mended the cause.
 */
export function register(database: Database, scope: string, target: Target, config: Config): Promise<number> {
  const [address, settings] = [placeOf(target), settingsOf(target, config)];
  const own = [scope, target.name, address];
  const neighbours = targetsOf(config).flatMap((other) => (placeOf(other) === address ? other.name : []));
  return database.transaction(async (sql) => {
    await sql.query("SELECT pg_advisory_xact_lock(hashtext('threatweir.destinations'))");
    await sql.query('UPDATE threatweir.destinations SET settings = NULL WHERE (scope, name) = ($1, $2) AND address <> $3', own);
    await sql.query(
      `UPDATE threatweir.destinations SET name = $2
       WHERE id = (SELECT id FROM threatweir.destinations WHERE (scope, address) = ($1, $3) AND (name = $2 OR name <> ALL ($4))
         ORDER BY name = $2 DESC, moved_at DESC LIMIT 1)`,
      [...own, neighbours],
    );
    // An earlier release may have filled the topic, and kept no ledger of it.
    await sql.query(
      'INSERT INTO threatweir.destinations (scope, name, address, may_hold_more) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING',
      [...own, target.type === 'topic'],
    );
    const isOwn = '(scope, name, address) = ($1, $2, $3)';
    await sql.query(
      `UPDATE threatweir.destinations SET settings = $4, generation = generation + (settings IS NULL)::int, ${COMPARE_ALL}
       WHERE ${isOwn} AND settings IS DISTINCT FROM $4`,
      [...own, settings],
    );
    const ask = `UPDATE threatweir.destinations SET compared_at = CASE WHEN compared_id IS NOT NULL THEN compared_at END WHERE ${isOwn}`;
    const { id } = await queryRow<{ id: number }>(sql, `${ask} RETURNING id`, own);
    await sql.query('UPDATE threatweir.deliveries SET retry_at = now() WHERE retry_at > now() AND destination = $1', [id]);
    return id;
  });
}

/** Asks for every indicator and finding to be sent again. A turn that is under way ends. */
export async function requestResend(database: Sql, scope: string, target: Target, config: Config): Promise<void> {
  const update = `UPDATE threatweir.destinations SET generation = generation + 1, finding_cursor = 0, ${COMPARE_ALL}
    WHERE scope = $1 AND address = $2 AND (name = $3 OR name <> ALL ($4))`;
  await database.query(update, [scope, placeOf(target), target.name, targetsOf(config).map(({ name }) => name)]);
}

/** Deletes the ledgers of the destinations that have been gone for long. Both clocks must agree on that. */
export async function pruneDestinations(database: Database): Promise<void> {
  const gone = `destination IN (SELECT id FROM threatweir.destinations WHERE moved_at < least($1, now() - make_interval(secs => ${FORGET_AFTER})))`;
  for (const table of ['deliveries', 'corrected_findings'])
    await deleteOldRows(database, { table, key: 'id', where: gone, seconds: FORGET_AFTER });
}
