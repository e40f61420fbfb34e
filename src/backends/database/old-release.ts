// Release 0.1.0 cannot run beside a later one: it would write lake files that no table learns of, and close months without their
// adjustments. Its sessions have our name, and lack the mark that ours have.
import { Failure } from '../../core/failure.js';
import { sleep } from '../../core/retry.js';
import type { Sql } from './database.js';

const MARK = { classid: 1953000000, objid: 2 };

/** Marks a session that is ours alone. It must run before the session is named. */
export const MARK_SESSION = `SELECT pg_advisory_lock_shared(${MARK.classid}, ${MARK.objid})`;

/** Another role's `state` is hidden. A pooler's sessions bear our name only inside a transaction, and through one nothing can be told. */
const UNMARKED = `
  WITH marked AS (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND (classid, objid) = (${MARK.classid}, ${MARK.objid}))
  SELECT pid, host(client_addr) AS host FROM pg_stat_activity
  WHERE datname = current_database() AND application_name = 'threatweir' AND pid NOT IN (SELECT pid FROM marked)
    AND coalesce(state = 'idle' AND state_change > now() - interval '1 minute', true) AND pg_backend_pid() IN (SELECT pid FROM marked)`;

/** A session that is only just being opened or closed is gone by the second look. */
const SECOND_LOOK_MS = 1000;

export async function refuseBesideOldRelease(sql: Sql): Promise<void> {
  const look = (): Promise<{ pid: number; host: string | null }[]> => sql.query(UNMARKED);
  const first = await look();
  if (first.length === 0) return;
  await sleep(SECOND_LOOK_MS);
  const found = (await look()).find(({ pid }) => first.some((one) => one.pid === pid));
  if (!found) return;
  throw new Failure(
    'refused',
    `Release 0.1.0 is still running on this database${found.host ? `, from ${found.host}` : ''}, and cannot run beside this version`,
    {
      remedy: 'Stop every process of it, and start this one again. See docs/upgrading.md.',
    },
  );
}
