// Checkpoints and leases. Every time here is the database's, so that replicas need not agree on the clock.
import type { Database } from '../backends/database/database.js';
import { Failure } from '../core/failure.js';
import { parseJson, stringifyJson, type Json } from '../core/json.js';
import type { Step } from '../sources/source.js';

export interface StreamId {
  source: string;
  stream: string;
}

export interface Lease extends StreamId {
  fence: number;
  cursor: Json;
}

export interface StreamState extends StreamId {
  position: Date | null;
  records: number;
  /** Only while it has returned no records. */
  cursor: Json;
  polling: boolean;
  succeeded_at: Date | null;
  error: string | null;
}

/** A lease that ends more than this many of its lengths ahead was taken before the database's clock was set back. */
const LEASES_AHEAD = 10;

const hasLapsed = (seconds: string): string =>
  `streams.leased_until NOT BETWEEN now() AND now() + ${LEASES_AHEAD} * make_interval(secs => ${seconds})`;

export class Streams {
  constructor(
    private readonly database: Database,
    private readonly leaseSeconds: number,
  ) {}

  /** Takes the lease, unless someone holds it or has already polled the stream for this tick of the schedule. */
  async acquire({ source, stream }: StreamId, tick: string): Promise<Lease | 'held' | 'served'> {
    const [taken] = await this.database.query<{ fence: number; cursor: string | null }>(
      `INSERT INTO threatweir.streams AS streams (source, stream, fence, leased_until) VALUES ($1, $2, 1, now() + make_interval(secs => $4))
       ON CONFLICT (source, stream) DO UPDATE SET fence = streams.fence + 1, leased_until = excluded.leased_until
       WHERE coalesce(${hasLapsed('$4')}, true) AND streams.tick IS DISTINCT FROM $3
       RETURNING fence, cursor::text`,
      [source, stream, tick, this.leaseSeconds],
    );
    if (taken) return { source, stream, fence: taken.fence, cursor: parseJson(taken.cursor ?? 'null') };
    const served = await this.database.query('SELECT 1 FROM threatweir.streams WHERE (source, stream, tick) = ($1, $2, $3)', [
      source,
      stream,
      tick,
    ]);
    return served.length > 0 ? 'served' : 'held';
  }

  renew(lease: Lease): Promise<void> {
    return this.update(lease, 'leased_until = now() + make_interval(secs => $4)', [this.leaseSeconds]);
  }

  checkpoint(lease: Lease, { cursor, position }: Step, records: number): Promise<void> {
    return this.update(
      lease,
      'cursor = $4::text::json, position = coalesce(to_timestamp($5), position), records = records + $6, error = NULL',
      [stringifyJson(cursor), position ?? null, records],
    );
  }

  /** Ends a poll, which served `tick` whether it succeeded or not. */
  finish(lease: Lease, tick: string, error: string | null): Promise<void> {
    const outcome = 'error = $5, succeeded_at = CASE WHEN $5::text IS NULL THEN now() ELSE succeeded_at END';
    return this.update(lease, `leased_until = NULL, finished_at = now(), tick = $4, ${outcome}`, [
      tick,
      error?.replaceAll('\0', '') ?? null,
    ]);
  }

  /** Gives up a poll, for another process to go on with. */
  release(lease: Lease): Promise<void> {
    return this.update(lease, 'leased_until = now()', []);
  }

  /** The streams whose poll was begun, and neither finished nor kept up. */
  abandoned(): Promise<(StreamId & { fence: number })[]> {
    return this.database.query(`SELECT source, stream, fence FROM threatweir.streams WHERE ${hasLapsed('$1')}`, [
      this.leaseSeconds,
    ]);
  }

  /** Only a stream that has no checkpoint takes it. A poll that is under way without one loses its lease. */
  async restore({ source, stream, cursor, records }: StreamId & { cursor: Json; records: number }): Promise<void> {
    await this.database.query(
      `INSERT INTO threatweir.streams AS streams (source, stream, cursor, records) VALUES ($1, $2, $3::text::json, $4)
       ON CONFLICT (source, stream) DO UPDATE SET cursor = excluded.cursor, records = excluded.records, fence = streams.fence + 1
       WHERE streams.cursor IS NULL`,
      [source, stream, stringifyJson(cursor), records],
    );
  }

  /** Clears these streams' cursors, if every one of them has been polled to its end. */
  async restartIfDone(ids: StreamId[]): Promise<void> {
    const among = '(source, stream) IN (SELECT * FROM unnest($1::text[], $2::text[]))';
    const done = 'leased_until IS NULL AND error IS NULL AND succeeded_at = finished_at';
    await this.database.query(
      `UPDATE threatweir.streams SET cursor = NULL, succeeded_at = NULL
       WHERE ${among} AND ${done} AND cardinality($1) = (SELECT count(*) FROM threatweir.streams WHERE ${among} AND ${done})`,
      [ids.map(({ source }) => source), ids.map(({ stream }) => stream)],
    );
  }

  /** Only for a process that knows that it is the only one. */
  async releaseAll(): Promise<void> {
    await this.database.query('UPDATE threatweir.streams SET leased_until = NULL WHERE leased_until IS NOT NULL');
  }

  states(): Promise<StreamState[]> {
    return this.database.query(
      `SELECT source, stream, position, records, coalesce(leased_until > now(), false) AS polling, succeeded_at, error,
         CASE WHEN records = 0 THEN cursor END AS cursor
       FROM threatweir.streams ORDER BY source, stream`,
    );
  }

  private async update({ source, stream, fence }: Lease, assignments: string, values: unknown[]): Promise<void> {
    const updated = await this.database.query(
      `UPDATE threatweir.streams SET ${assignments} WHERE source = $1 AND stream = $2 AND fence = $3 RETURNING fence`,
      [source, stream, fence, ...values],
    );
    if (updated.length === 0) throw new Failure('lease_lost', `Another process has taken over ${source}/${stream}`);
  }
}
