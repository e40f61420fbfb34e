// The replays that are needed because the backends disagreed. A request outlives a crash, and any process may carry it out.
import type { Sql } from '../../backends/database/database.js';

export interface Replay {
  id: string;
  /** What happened, as a sentence without its full stop. */
  reason: string;
  /** Whether the checkpoints are to be taken from the archive too. No source may be polled until that is done. */
  restore_cursors: boolean;
  finished_at: Date | null;
}

export async function requestReplay(sql: Sql, scope: string, reason: string, restoreCursors = false): Promise<void> {
  const insert = 'INSERT INTO threatweir.replays (scope, reason, restore_cursors) VALUES ($1, $2, $3)';
  await sql.query(insert, [scope, reason, restoreCursors]);
}

export function openReplays(sql: Sql, scope: string): Promise<Replay[]> {
  return sql.query('SELECT * FROM threatweir.replays WHERE scope = $1 AND finished_at IS NULL ORDER BY requested_at', [scope]);
}

/** The last replay that ended in the past day. */
export async function recentReplay(sql: Sql, scope: string): Promise<Replay | undefined> {
  const [last] = await sql.query<Replay>(
    "SELECT * FROM threatweir.replays WHERE scope = $1 AND finished_at > now() - interval '1 day' ORDER BY finished_at DESC LIMIT 1",
    [scope],
  );
  return last;
}

export async function finishReplays(sql: Sql, replays: Replay[]): Promise<void> {
  await sql.query('UPDATE threatweir.replays SET finished_at = now() WHERE id = ANY ($1::uuid[])', [replays.map(({ id }) => id)]);
}

/** Why a database that is new, or came from a backup, has yet to catch up with an archive, if it has. */
export async function whyRestoring(sql: Sql): Promise<string | undefined> {
  const [request] = await sql.query<Replay>(
    'SELECT reason FROM threatweir.replays WHERE restore_cursors AND finished_at IS NULL LIMIT 1',
  );
  return request?.reason;
}
