// Each stream's checkpoint and lease. All times come from the database's clock, so that replicas need not agree on theirs.
// Several deployments may share the table, so each source's name is stored behind its deployment's scope.
import type { Database } from '../../backends/database/database.js';
import { deleteOldRows } from '../../backends/database/old-rows.js';
import { Failure } from '../../core/failure.js';
import { parseJson, stringifyJson, type Json } from '../../core/json.js';
import type { Range, Step } from '../../sources/source.js';

/** The source name under which backfills keep their leases and cursors. */
export const BACKFILL = 'backfill';

export interface StreamId {
  source: string;
  stream: string;
}

export interface Lease extends StreamId {
  /** The fencing number. It rises with each new holder, and a write that names an older number is refused. */
  fence: number;
  cursor: Json;
  /** That of the last step. See `PageSet`. */
  sequence: number;
}

export interface StreamState extends StreamId {
  position: Date | null;
  records: number;
  /** Null once the stream has returned a record. */
  cursor: Json;
  polling: boolean;
  succeeded_at: Date | null;
  moved_at: Date | null;
  /** When its last poll began or saved a step. */
  stepped_at: Date | null;
  error: string | null;
}

/** A lease that ends more than this many lease lengths ahead was taken before the database's clock was set back. */
const LEASES_AHEAD = 10;

const hasLapsed = (seconds: string): string =>
  `streams.leased_until NOT BETWEEN now() AND now() + ${LEASES_AHEAD} * make_interval(secs => ${seconds})`;

/** A stream's last cursor in the archive. */
export interface ArchivedCheckpoint extends StreamId {
  cursor: Json;
  records: number;
  sequence: number;
}

/** The rows of the deployment whose scope is `$1`, and their source's own name. */
const IN_SCOPE = "source ~ ('^' || $1 || '[^:]*$')";
const SOURCE = 'substr(source, length($1) + 1) AS source';

export class Checkpoints {
  constructor(
    private readonly database: Database,
    readonly owner: { scope(): Promise<string> },
    readonly leaseSeconds: number,
  ) {}

  /** Takes the lease, unless another process holds it ('held') or has polled the stream for this tick already ('served'). */
  async acquire({ source, stream }: StreamId, tick: string): Promise<Lease | 'held' | 'served'> {
    const [taken] = await this.database.query<{ fence: number; sequence: number; cursor: string | null }>(
      `INSERT INTO threatweir.streams AS streams (source, stream, fence, leased_until, sequence)
       VALUES ($1, $2, 1, now() + make_interval(secs => $4), extract(epoch FROM now()) * 1000)
       ON CONFLICT (source, stream) DO UPDATE SET fence = streams.fence + 1, leased_until = excluded.leased_until,
         stepped_at = now(),
         -- The last holder may have archived one more step than it saved.
         sequence = greatest(streams.sequence + 1, excluded.sequence)
       WHERE coalesce(${hasLapsed('$4')}, true) AND streams.tick IS DISTINCT FROM $3
       RETURNING fence, sequence, cursor::text`,
      [await this.scoped(source), stream, tick, this.leaseSeconds],
    );
    if (taken) return { source, stream, ...taken, cursor: parseJson(taken.cursor ?? 'null') };
    const served = await this.database.query('SELECT 1 FROM threatweir.streams WHERE (source, stream, tick) = ($1, $2, $3)', [
      await this.scoped(source),
      stream,
      tick,
    ]);
    return served.length > 0 ? 'served' : 'held';
  }

  renew(lease: Lease): Promise<void> {
    return this.update(lease, 'leased_until = now() + make_interval(secs => $4)', [this.leaseSeconds]);
  }

  /** Saves a step's cursor. Like every write under a lease, it rejects with `lease_lost` if another process has taken over. */
  save(lease: Lease, { cursor, position, since }: Pick<Step, 'cursor' | 'position' | 'since'>, records: number): Promise<void> {
    return this.update(
      lease,
      `cursor = $4::text::json, position = coalesce(to_timestamp($5), position), sequence = $7, error = NULL, stepped_at = now(),
       since = least(since, to_timestamp($8)),
       -- A save may be retried although it has succeeded.
       records = records + CASE WHEN sequence < $7 THEN $6 ELSE 0 END,
       moved_at = CASE WHEN $6 > 0 OR coalesce(to_timestamp($5), position) IS DISTINCT FROM position THEN now() ELSE moved_at END`,
      [stringifyJson(cursor), position ?? null, records, lease.sequence, since ?? null],
    );
  }

  /** Notes that a backfill has read `range` of a stream. The stream reaches further back only if that leaves no break. */
  async extendBack({ source, stream }: StreamId, { from, to }: Range): Promise<void> {
    await this.database.query(
      'UPDATE threatweir.streams SET since = to_timestamp($3) WHERE source = $1 AND stream = $2 AND since BETWEEN to_timestamp($3) AND to_timestamp($4)',
      [await this.scoped(source), stream, from, to],
    );
  }

  /** Ends a poll. The tick counts as served whether the poll succeeded or not. Without an `error` or null, the last outcome stays. */
  finish(lease: Lease, tick: string, error?: string | null): Promise<void> {
    const ended = 'leased_until = NULL, finished_at = now(), tick = $4';
    if (error === undefined) return this.update(lease, ended, [tick]);
    const outcome = 'error = $5, succeeded_at = CASE WHEN $5::text IS NULL THEN now() ELSE succeeded_at END';
    return this.update(lease, `${ended}, ${outcome}`, [tick, error?.replaceAll('\0', '') ?? null]);
  }

  /** Gives up a lease in the middle of a poll, so that another process continues it. */
  release(lease: Lease): Promise<void> {
    return this.update(lease, 'leased_until = now()', []);
  }

  /** The streams whose lease lapsed in the middle of a poll. */
  async abandoned(): Promise<(StreamId & { fence: number })[]> {
    const select = `SELECT ${SOURCE}, stream, fence FROM threatweir.streams WHERE ${IN_SCOPE} AND ${hasLapsed('$2')}`;
    return this.database.query(select, [await this.owner.scope(), this.leaseSeconds]);
  }

  /**
   * Gives a stream an archived cursor if it has none; with `ifNewer`, also if its own is an earlier one.
   * A poll that is under way loses its lease.
   */
  async restore({ source, stream, cursor, records, sequence }: ArchivedCheckpoint, ifNewer: boolean): Promise<void> {
    await this.database.query(
      `INSERT INTO threatweir.streams AS streams (source, stream, cursor, records, sequence) VALUES ($1, $2, $3::text::json, $4, $6)
       ON CONFLICT (source, stream) DO UPDATE
       SET cursor = excluded.cursor, records = greatest(streams.records, excluded.records), sequence = $6, fence = streams.fence + 1
       WHERE streams.cursor IS NULL OR ($5 AND streams.sequence < $6)`,
      [await this.scoped(source), stream, stringifyJson(cursor), records, ifNewer, sequence],
    );
  }

  /** Clears these streams' cursors, if every one of them has been polled to its end. */
  async restartIfDone(ids: StreamId[]): Promise<void> {
    const among = '(source, stream) IN (SELECT * FROM unnest($1::text[], $2::text[]))';
    const done = 'leased_until IS NULL AND error IS NULL AND succeeded_at = finished_at';
    await this.database.query(
      `UPDATE threatweir.streams SET cursor = NULL, succeeded_at = NULL
       WHERE ${among} AND ${done} AND cardinality($1) = (SELECT count(*) FROM threatweir.streams WHERE ${among} AND ${done})`,
      [await Promise.all(ids.map(({ source }) => this.scoped(source))), ids.map(({ stream }) => stream)],
    );
  }

  /** Releases every lease. Only a process that is sure to be the only one may call this. */
  async releaseAll(): Promise<void> {
    await this.database.query('UPDATE threatweir.streams SET leased_until = NULL WHERE leased_until IS NOT NULL');
  }

  async pruneBackfills(): Promise<void> {
    const where = `source ~ '(^|:)${BACKFILL}$' AND coalesce(leased_until, finished_at) < $1`;
    await deleteOldRows(this.database, { table: 'streams', key: 'stream', where });
  }

  async states(): Promise<StreamState[]> {
    return this.database.query(
      `SELECT ${SOURCE}, stream, position, records, coalesce(leased_until > now(), false) AS polling, succeeded_at, moved_at, error,
         stepped_at, CASE WHEN records = 0 THEN cursor END AS cursor
       FROM threatweir.streams WHERE ${IN_SCOPE} ORDER BY 1, 2`,
      [await this.owner.scope()],
    );
  }

  /** The saved cursors of a source's streams, or of one of them. */
  async cursors(source: string, stream?: string): Promise<Map<string, Json>> {
    const rows = await this.database.query<{ stream: string; cursor: Json }>(
      'SELECT stream, cursor FROM threatweir.streams WHERE source = $1 AND stream = coalesce($2, stream)',
      [await this.scoped(source), stream ?? null],
    );
    return new Map(rows.map((row) => [row.stream, row.cursor]));
  }

  private async scoped(source: string): Promise<string> {
    return (await this.owner.scope()) + source;
  }

  private async update({ source, stream, fence }: Lease, assignments: string, values: unknown[]): Promise<void> {
    const updated = await this.database.query(
      `UPDATE threatweir.streams SET ${assignments} WHERE source = $1 AND stream = $2 AND fence = $3 RETURNING fence`,
      [await this.scoped(source), stream, fence, ...values],
    );
    if (updated.length === 0) throw new Failure('lease_lost', `Another process has taken over ${source}/${stream}`);
  }
}
