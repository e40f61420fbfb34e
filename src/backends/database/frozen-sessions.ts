import type { Database } from './database.js';
import type { Log } from '../../core/log.js';

/**
 * Ends the sessions of frozen replicas that block other sessions. Postgres's own time-outs do not apply to a session that has
 * stopped halfway through a COPY, which would lock the keys of its batch for as long as its process stays frozen.
 */
export async function endFrozenSessions(database: Database, seconds: number, log: Log): Promise<void> {
  const ended = await database
    .query(
      `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
     WHERE datname = current_database() AND usename = current_user AND application_name = 'threatweir'
       AND wait_event IN ('ClientRead', 'ClientWrite') AND state_change < now() - make_interval(secs => $1)
       AND pid IN (SELECT unnest(pg_blocking_pids(pid)) FROM pg_stat_activity WHERE wait_event_type = 'Lock')`,
      [seconds],
    )
    .catch(() => []);
  if (ended.length > 0)
    log.warn({ sessions: ended.length }, 'Ended the database sessions of a frozen process, which kept others waiting');
}
