// What a receiver holds. A batch is recorded before it is sent, so that whatever may have arrived can later be withdrawn.
// Each write moves the destination's version on from the one that this turn last saw, and fails if another writer came between.
import type { Database, Sql } from '../../backends/database/database.js';
import { Failure } from '../../core/failure.js';
import { byIndex } from '../../intel/sightings.js';
import { removeFromQueue, type Slice } from './queue.js';
import type { Encoded, Message, Outcome } from './receivers/receiver.js';

/** A row of `deliveries`. */
export interface Delivery {
  id: string;
  type: Message['type'];
  subject: string;
  digest: string | null;
  version: number;
  /** When the indicator is to be looked at again, in Unix milliseconds. */
  due_ms: number | null;
  /** Whether the receiver has yet to answer for good. */
  is_open: boolean;
  attempts: number;
}

/** A message with its row. `ends_ms` is the row's `due_ms` if the message is refused, since a refresh would be refused too. */
export interface Planned extends Omit<Delivery, 'is_open'> {
  ends_ms: number | null;
  message: Encoded;
}

export interface Batch {
  version: number;
  planned: Planned[];
  /** The ids of open or due rows that need no message any more. */
  dropped: string[];
  slices: Slice[];
  findingCursor: number;
}

export interface Answered {
  planned: Planned;
  outcome: Outcome;
}

interface State {
  id: number;
  name: string;
  version: number;
  generation: number;
  finding_cursor: number;
  syncs_asked: number;
  needs_sync: boolean;
  was_restored: boolean;
}

/** A message's second attempt follows after half a second, and the wait doubles up to this. */
const MAX_RETRY_SECONDS = 60;

const DB_NOW_MS = '(extract(epoch FROM clock_timestamp()) * 1000)::bigint';

const COLUMNS = `id, type, subject, replace(digest::text, '-', '') AS digest, version,
  (extract(epoch FROM due_at) * 1000)::bigint AS due_ms, retry_at IS NOT NULL AS is_open, attempts`;

/** A condition on a row of `destinations`. One that is new may have been known to a database that was lost in the past day. */
export const WAS_RESTORED = `EXISTS (SELECT FROM threatweir.replays
  WHERE scope = destinations.scope AND restore_cursors AND finished_at > coalesce(synced_at, now() - interval '1 day'))`;

/** One turn's access to a destination's rows. */
export class Ledger {
  private constructor(
    private readonly database: Database,
    readonly state: State,
  ) {}

  /** Ends any earlier turn, whose unanswered messages are sent again. Rejects unless the destination goes by `settings`. */
  static open(database: Database, scope: string, name: string, settings: string): Promise<Ledger> {
    return database.transaction(async (sql) => {
      const [state] = await sql.query<State>(
        `UPDATE threatweir.destinations SET version = version + 1, generation = generation + (${WAS_RESTORED})::int
         WHERE (scope, name, settings) = ($1, $2, $3)
         RETURNING id, name, version, generation, finding_cursor, syncs_asked, syncs_asked > syncs_done AS needs_sync, ${WAS_RESTORED} AS was_restored`,
        [scope, name, settings],
      );
      if (!state) throw new Failure('lease_lost', `The destination ${name} goes by another config than this one`);
      await sql.query(
        `UPDATE threatweir.deliveries SET retry_at = now()
         WHERE destination = $1 AND id = ANY ((SELECT sending FROM threatweir.destinations WHERE id = $1)::uuid[])`,
        [state.id],
      );
      await sql.query("UPDATE threatweir.destinations SET sending = '{}' WHERE id = $1", [state.id]);
      return new Ledger(database, state);
    });
  }

  /** The version of the next batch. It follows the database's clock, so it rises even after a restore. */
  async nextVersion(): Promise<number> {
    const [row] = await this.database.query<{ now: number }>(`SELECT ${DB_NOW_MS} AS now`);
    return Math.max(this.state.version + 1, row?.now ?? 0);
  }

  find(sql: Sql, ids: string[]): Promise<Delivery[]> {
    const select = `SELECT ${COLUMNS} FROM threatweir.deliveries WHERE destination = $1 AND id = ANY ($2::text::uuid[])`;
    return sql.query(select, [this.state.id, `{${ids.join(',')}}`]);
  }

  dueForRetry(limit: number): Promise<Delivery[]> {
    const select = `SELECT ${COLUMNS} FROM threatweir.deliveries WHERE destination = $1 AND retry_at <= now() ORDER BY retry_at LIMIT $2`;
    return this.database.query(select, [this.state.id, limit]);
  }

  /** The indicators that have expired, or are to be refreshed. */
  dueByAge(limit: number): Promise<Delivery[]> {
    return this.database.query(
      `SELECT ${COLUMNS} FROM threatweir.deliveries WHERE destination = $1 AND due_at <= $3 AND retry_at IS NULL ORDER BY due_at LIMIT $2`,
      [this.state.id, limit, new Date().toISOString()],
    );
  }

  noteSynced(): Promise<void> {
    const { version, syncs_asked } = this.state;
    return this.write(version, 'syncs_done = $4, synced_at = now(), moved_at = now()', [syncs_asked]);
  }

  /** Takes the batch out of the queue, and writes its rows as they will be once the receiver has accepted it. */
  async record({ version, planned, dropped, slices, findingCursor }: Batch): Promise<void> {
    const { id } = this.state;
    const rows = planned.map(({ message, ...row }) => row);
    const changes = 'finding_cursor = $4, sending = $5::text::uuid[], moved_at = CASE WHEN $6 THEN now() ELSE moved_at END';
    const sending = `{${rows.map((row) => row.id).join(',')}}`;
    await this.write(version, changes, [findingCursor, sending, rows.length === 0], async (sql) => {
      await removeFromQueue(sql, slices);
      await this.remove(sql, dropped);
      if (rows.length === 0) return;
      await sql.query(
        `INSERT INTO threatweir.deliveries (destination, id, type, subject, digest, version, due_at, attempts)
         SELECT $1, id, type, subject, digest, version, to_timestamp(due_ms / 1000.0), attempts
         FROM json_to_recordset($2::text::json) AS planned (id uuid, type text, subject text, digest uuid, version bigint, due_ms bigint, attempts int)
         ON CONFLICT (destination, id) DO UPDATE SET type = excluded.type, digest = excluded.digest, version = excluded.version,
           due_at = excluded.due_at, attempts = excluded.attempts, retry_at = NULL`,
        [id, JSON.stringify(rows)],
      );
    });
    this.state.finding_cursor = findingCursor;
  }

  /** Notes the receiver's answers. `pauseMs` is how long it has asked us to stay away. */
  settle(answered: Answered[], error: string | undefined, pauseMs: number): Promise<void> {
    const isFinal = ({ outcome }: Answered): boolean => outcome.state === 'accepted' || outcome.state === 'refused';
    const done = answered.filter((one) => isFinal(one) && one.planned.type !== 'indicator');
    const exceptions = answered.flatMap(({ planned: { id, type, attempts, ends_ms }, outcome: { state } }) =>
      state === 'accepted' && (attempts === 0 || type !== 'indicator') ? [] : { id, state, ends_ms },
    );
    const changes = `sending = '{}', delivered = delivered + $4, moved_at = CASE WHEN $5 THEN now() ELSE moved_at END,
      error = coalesce($6, error), error_at = CASE WHEN $6 IS NULL THEN error_at ELSE now() END,
      paused_until = CASE WHEN $7::float8 > 0 THEN now() + make_interval(secs => $7) END`;
    const accepted = answered.filter(({ outcome }) => outcome.state === 'accepted').length;
    const values = [accepted, answered.some(isFinal), error ?? null, pauseMs / 1000];
    return this.write(this.state.version, changes, values, async (sql) => {
      await this.remove(
        sql,
        done.map(({ planned }) => planned.id),
      );
      if (exceptions.length === 0) return;
      await sql.query(
        `UPDATE threatweir.deliveries AS sent SET
           attempts = CASE state WHEN 'retry' THEN attempts + 1 WHEN 'unread' THEN attempts ELSE 0 END,
           retry_at = CASE state WHEN 'unread' THEN now()
             WHEN 'retry' THEN now() + make_interval(secs => least(${MAX_RETRY_SECONDS}, 2 ^ (least(attempts, 10) - 1))) END,
           due_at = CASE state WHEN 'refused' THEN to_timestamp(ends_ms / 1000.0) ELSE due_at END
         FROM json_to_recordset($2::text::json) AS answered (id uuid, state text, ends_ms bigint)
         WHERE destination = $1 AND sent.id = answered.id`,
        [this.state.id, JSON.stringify(exceptions)],
      );
    });
  }

  /** For messages that this turn may have sent after another had taken over, and so perhaps after newer ones. */
  async doubt(planned: Planned[]): Promise<void> {
    const indicators = planned.filter(({ type }) => type !== 'finding').map(({ id, subject }) => ({ id, subject }));
    if (indicators.length === 0) return;
    // The turn that has taken over ends too, since its next batch may rest on these rows.
    await this.database.query(
      `WITH ended AS (UPDATE threatweir.destinations SET version = version + 1 WHERE id = $1 AND name = $2 RETURNING id)
       INSERT INTO threatweir.deliveries (destination, id, type, subject, version, retry_at)
       SELECT ended.id, sent.id, 'indicator', subject, 0, now() FROM ended, json_to_recordset($3::text::json) AS sent (id uuid, subject text)
       ON CONFLICT (destination, id) DO UPDATE SET digest = NULL, retry_at = now()`,
      [this.state.id, this.state.name, JSON.stringify(indicators)],
    );
  }

  private async remove(sql: Sql, ids: string[]): Promise<void> {
    const statement = 'DELETE FROM threatweir.deliveries WHERE destination = $1 AND id = ANY ($2::uuid[])';
    if (ids.length > 0) await sql.query(statement, [this.state.id, ids]);
  }

  /** Sets the version and makes `changes`, whose parameters start at $4, in one transaction with `work`. */
  private async write(version: number, changes: string, values: unknown[], work?: (sql: Sql) => Promise<void>): Promise<void> {
    await byIndex(this.database, async (sql) => {
      const update = `UPDATE threatweir.destinations SET version = $3, ${changes} WHERE id = $1 AND version = $2 RETURNING 1`;
      if ((await sql.query(update, [this.state.id, this.state.version, version, ...values])).length === 0)
        throw new Failure('lease_lost', 'Another process has taken over the destination');
      await work?.(sql);
    });
    this.state.version = version;
  }
}
