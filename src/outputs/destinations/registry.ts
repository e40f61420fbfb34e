// A destination's row: which config it goes by, and whether every indicator has to be looked at again.
import type { Database, Sql } from '../../backends/database/database.js';
import { BOOKKEEPING_SECONDS, deleteOldRows } from '../../backends/database/old-rows.js';
import { filterOf, type Destination } from '../../config/destinations.js';
import type { Config } from '../../config/index.js';
import { addressOf } from '../../config/outputs.js';
import { Failure } from '../../core/failure.js';
import { DAY } from '../../core/time.js';
import { digest } from '../../records/kind.js';

/** What a destination that has left the config holds is remembered for this long, in case it comes back. */
const FORGET_AFTER = 400 * DAY;

export function findDestination({ destinations }: Config, name: string): Destination {
  const found = destinations.find((destination) => destination.name.toLowerCase() === name.toLowerCase());
  if (found) return found;
  const names = destinations.map((destination) => destination.name).join(', ');
  throw new Failure('usage', `The config has no destination called ${JSON.stringify(name.slice(0, 80))}`, {
    remedy: names ? `Choose from ${names}.` : 'Add one under `destinations`. See docs/destinations.md.',
  });
}

/** A digest of all that decides what the receiver is to hold. */
export function settingsOf(destination: Destination, { intel }: Config): string {
  const filter = filterOf(destination);
  return digest(JSON.stringify([addressOf(destination), destination.send, filter, intel.active_for, intel.tlp, intel.refresh]));
}

/**
 * Makes this config the destination's. If it differs from the stored one, a sync is asked for, and at a new address everything is
 * sent again. Whatever waits for a retry is tried at once, since the operator may have mended the cause.
 */
export function register(database: Database, scope: string, destination: Destination, config: Config): Promise<void> {
  const { name, send } = destination;
  return database.transaction(async (sql) => {
    await sql.query('INSERT INTO threatweir.destinations (scope, name) VALUES ($1, $2) ON CONFLICT DO NOTHING', [scope, name]);
    await sql.query(
      `UPDATE threatweir.destinations SET address = $3, settings = $4, follows = $5, syncs_asked = syncs_asked + 1, version = version + 1,
         generation = generation + (address IS DISTINCT FROM $3)::int, finding_cursor = CASE WHEN address = $3 THEN finding_cursor ELSE 0 END,
         paused_until = CASE WHEN address = $3 THEN paused_until END, moved_at = now()
       WHERE (scope, name) = ($1, $2) AND settings IS DISTINCT FROM $4`,
      [scope, name, addressOf(destination), settingsOf(destination, config), send.includes('indicators')],
    );
    await sql.query(
      `UPDATE threatweir.deliveries SET retry_at = now()
       WHERE retry_at > now() AND destination = (SELECT id FROM threatweir.destinations WHERE (scope, name) = ($1, $2))`,
      [scope, name],
    );
  });
}

/** Asks for every indicator and finding to be sent again. A turn that is under way ends. */
export async function requestResend(sql: Sql, scope: string, name: string): Promise<void> {
  await sql.query(
    `UPDATE threatweir.destinations SET generation = generation + 1, syncs_asked = syncs_asked + 1, finding_cursor = 0,
       version = version + 1, moved_at = now() WHERE (scope, name) = ($1, $2)`,
    [scope, name],
  );
}

/** Drops the queue of each destination that has not moved for a month. If it comes back, it is registered and synced anew. */
export async function pruneDestinations(database: Database): Promise<void> {
  await database.query(
    `WITH away AS (
       UPDATE threatweir.destinations SET settings = NULL, follows = false, version = version + 1
       WHERE settings IS NOT NULL AND moved_at < $1
         AND EXISTS (SELECT FROM threatweir.destination_queue WHERE destination = destinations.id AND due_at <= now() AND queued_at < $1)
       RETURNING id)
     DELETE FROM threatweir.destination_queue WHERE destination IN (SELECT id FROM away) AND NOT may_be_held`,
    [new Date(Date.now() - BOOKKEEPING_SECONDS * 1000).toISOString()],
  );
  const forgotten = 'destination IN (SELECT id FROM threatweir.destinations WHERE settings IS NULL AND moved_at < $1)';
  await deleteOldRows(database, { table: 'deliveries', key: 'id', where: forgotten, seconds: FORGET_AFTER });
}
