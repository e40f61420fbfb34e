// Release 0.1.0 cannot run beside a later one: it would write lake files that no table learns of, and close months without their
// adjustments. Its sessions have our name, and lack the mark that ours have.
import { Failure } from '../../core/failure.js';
import { sleep } from '../../core/retry.js';
import type { Sql } from './database.js';

const MARK = { classid: 1953000000, objid: 2 };

/** Marks a session that is ours alone. It must run before the session is named. */
export const MARK_SESSION = `SELECT pg_advisory_lock_shared(${MARK.classid}, ${MARK.objid})`;

/** Another role's `state` is hidden. Through a pooler nothing can be told. A session that has long been silent may have lost its client. */
const UNMARKED = `
  WITH marked AS (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND (classid, objid) = (${MARK.classid}, ${MARK.objid}))
  SELECT pid, host(client_addr) AS host, coalesce(state = 'idle', true) AS "isIdle" FROM pg_stat_activity
  WHERE datname = current_database() AND application_name = 'threatweir' AND pid NOT IN (SELECT pid FROM marked)
    AND coalesce(state_change > now() - interval '1 minute', true) AND pg_backend_pid() IN (SELECT pid FROM marked)`;

interface Unmarked {
  pid: number;
  host: string | null;
  isIdle: boolean;
}

const LOOKS = 20;
const LOOK_EVERY_MS = 250;

/** A pooler's session bears our name only inside a transaction, and one that is being opened or closed is not seen twice. */
async function findOldSession(sql: Sql): Promise<Unmarked | undefined> {
  let wereIdle: number[] = [];
  for (let look = 0; look < LOOKS; look++) {
    const sessions = await sql.query<Unmarked>(UNMARKED);
    const found = sessions.find(({ pid }) => wereIdle.includes(pid));
    if (found ?? sessions.length === 0) return found;
    wereIdle = sessions.filter(({ isIdle }) => isIdle).map(({ pid }) => pid);
    await sleep(LOOK_EVERY_MS);
  }
  return undefined;
}

export async function refuseBesideOldRelease(sql: Sql): Promise<void> {
  const found = await findOldSession(sql);
  if (!found) return;
  throw new Failure(
    'refused',
    `Release 0.1.0 is still running on this database${found.host ? `, from ${found.host}` : ''}, and cannot run beside this version`,
    {
      remedy: 'Stop every process of it, and start this one again. See docs/upgrading.md.',
    },
  );
}
