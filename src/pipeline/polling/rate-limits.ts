import type { Slots } from '../../api/throttle.js';
import type { Database } from '../../backends/database/database.js';

/** A process books one slot at a time, so a slot that is further ahead than this was booked before the database's clock went back. */
const SLOTS_AHEAD = 200;

/** Keeps the clients' rate limits in the database, so that they hold over all replicas together. */
export function sharedSlots(database: Database): Slots {
  return async (group, intervalMs) => {
    const [slot] = await database.query<{ wait_ms: number }>(
      `INSERT INTO threatweir.rate_limits AS limits VALUES ($1, clock_timestamp() + make_interval(secs => $2))
       ON CONFLICT (name) DO UPDATE SET free_at = make_interval(secs => $2) + greatest(clock_timestamp(),
         CASE WHEN limits.free_at < clock_timestamp() + ${SLOTS_AHEAD} * make_interval(secs => $2) THEN limits.free_at END)
       RETURNING (extract(epoch FROM free_at - clock_timestamp())::float8 - $2) * 1000 AS wait_ms`,
      [group, intervalMs / 1000],
    );
    return slot?.wait_ms ?? 0;
  };
}
