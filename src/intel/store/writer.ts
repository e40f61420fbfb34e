// Keeps the store of indicators up to date. Each transaction that changes events queues their subjects, and writers take from that
// queue under one lock. So the store's numbers rise in the order of commits, however many sinks and writers there are.
import { withoutSeqScan } from '../../backends/database/by-index.js';
import { isReadOnly, queryRow, type Database, type Sql } from '../../backends/database/database.js';
import type { IntelOptions } from '../../config/intel.js';
import { groupBy } from '../../core/collections.js';
import type { SubjectType } from '../../records/sighting.js';
import { indicatorsAmong } from '../../views/indicators.js';
import { uuidOf } from '../indicator.js';
import { readLinks } from '../subjects/file.js';
import { addUrlKeys } from '../url-keys.js';
import { storeStatement } from './statement.js';

/** One transaction takes about this many subjects from the queue. */
const SUBJECTS_IN_A_BATCH = 5000;

/** How long a request that reaches the store's last change waits for the writer to add those that are queued. */
export const CATCH_UP_MS = 2000;

/** What a reader of names, ranges or changes is told if `isCaughtUp` has failed. */
export const BEHIND = 'New events are still being indexed, so some indicators may be missing. Ask again soon.';

/** In rising order of what they ask of the writer. */
const CAUSES = ['sighting', 'related', 'restore'] as const;

/** A row of the queue. */
interface Queued {
  type: SubjectType;
  cause: (typeof CAUSES)[number];
  subjects: (string | null)[];
}

/** The process that started last sets these. TAXII, MISP and the exports with a cursor go by them, whatever their own config says. */
export type Settings = Pick<IntelOptions, 'active_for' | 'tlp' | 'publish_private'>;

export interface StoreState extends Settings {
  last_seq: number;
  oldest_cursor: number;
  has_settings: boolean;
  type_stamps: Partial<Record<SubjectType, string>>;
  /** Whether every indicator has yet to be queued, after a restore or a jump of the clock. */
  needs_requeue: boolean;
  /** The highest id in the queue that is due. It is 0 if there is only the requeueing to do, and null if there is nothing. */
  queued_up_to: number | null;
}

const RESTORED_AT = '(SELECT max(finished_at) FROM threatweir.replays WHERE restore_cursors)';
const CLOCK_WENT_BACK =
  "greatest(written_at, (SELECT max(queued_at) FROM threatweir.indicator_queue)) > now() + interval '10 minutes'";

const STATE = `SELECT *,
    coalesce((SELECT max(id) FROM threatweir.indicator_queue WHERE due_at <= now()), CASE WHEN needs_requeue THEN 0 END) AS queued_up_to
  FROM threatweir.indicator_state, coalesce(${CLOCK_WENT_BACK} OR restored_at < ${RESTORED_AT}, false) AS needs_requeue`;

/** The subjects that a row of the queue stands for. */
async function subjectsOf(sql: Sql, { type, cause, subjects }: Queued): Promise<string[]> {
  const values = [...new Set(subjects)].filter((value) => value !== null);
  if (cause !== 'related') return values;
  // An indicator whose sightings have all been deleted is only in the store.
  const rows = await sql.query<{ value: string }>(
    `SELECT unnest(${indicatorsAmong(type, '$1::text[]')}) AS value UNION SELECT value FROM threatweir.indicator_store WHERE id = ANY ($2::uuid[]) AND value IS NOT NULL`,
    [values, values.map(uuidOf)],
  );
  return rows.map(({ value }) => value);
}

interface Linked {
  /** The files whose facts may change with those of the given subjects. */
  all: string[];
  /** Whether the sightings of any count for another. */
  hasOwners: boolean;
  /** Those for which that is so only because of a private source. */
  privately: string[];
}

async function linkedWith(sql: Sql, type: SubjectType, subjects: (string | null)[]): Promise<Linked> {
  const values = [...new Set(subjects)].filter((value) => value !== null);
  const wide = type === 'file' ? await readLinks(sql, values, true) : [];
  const hasOwners = wide.some(({ subject, owner }) => subject !== owner);
  const both = [...wide, ...(hasOwners ? await readLinks(sql, values, false) : wide)];
  const differing = [...groupBy(both, ({ subject, owner }) => subject + owner).values()].filter(({ length }) => length === 1);
  const filesOf = (links: typeof both): string[] => [...new Set(links.flatMap(({ subject, owner }) => [subject, owner]))];
  return { all: filesOf(both), hasOwners, privately: filesOf(differing.flat()) };
}

/** Pages through the subjects that wait for the writer. With `ids`, only through those rows of the queue. */
export async function* readQueue(sql: Sql, ids?: number[]): AsyncGenerator<{ type: SubjectType; values: string[] }> {
  const next = `SELECT id, type, cause, to_json(subjects) AS subjects FROM threatweir.indicator_queue
    WHERE id > $1 AND coalesce(id = ANY ($2::bigint[]), due_at <= now()) ORDER BY id LIMIT 1`;
  const after = async (id: number): Promise<(Queued & { id: number })[]> => sql.query(next, [id, ids ?? null]);
  for (let [row] = await after(0); row; [row] = await after(row.id)) {
    const own = await subjectsOf(sql, row);
    const { all } = await linkedWith(sql, row.type, [...row.subjects, ...own]);
    yield { type: row.type, values: [...new Set([...own, ...all])] };
  }
}

async function writeBatch(sql: Sql): Promise<void> {
  // While the clock was ahead, indicators and allowances may have been taken for expired.
  await sql.script(`
    SELECT FROM threatweir.indicator_state FOR UPDATE;
    SELECT threatweir.queue_everything('related') FROM threatweir.indicator_state WHERE ${CLOCK_WENT_BACK};
    UPDATE threatweir.indicator_queue SET due_at = least(due_at, now()), queued_at = now() WHERE queued_at > now() + interval '10 minutes';
    UPDATE threatweir.indicator_state SET written_at = now()`);
  // A client's cursor may be from the lost database, whose numbers ran ahead of the clock by at most those of all its indicators.
  await sql.query(
    `UPDATE threatweir.indicator_state SET restored_at = ${RESTORED_AT},
       last_seq = greatest(last_seq, floor(date_part('epoch', now()) * 1000)) + 4 * (SELECT count(*) FROM threatweir.indicator_store)
     WHERE restored_at < ${RESTORED_AT} RETURNING threatweir.queue_everything('restore')`,
  );
  const taken = await sql.query<Queued & { since: Date }>(
    `DELETE FROM threatweir.indicator_queue WHERE id = ANY (ARRAY(
       SELECT id FROM (
         SELECT id, sum(size) OVER (ORDER BY due_at, id) - size AS before
         FROM (SELECT id, due_at, cardinality(subjects) AS size FROM threatweir.indicator_queue WHERE due_at <= now() ORDER BY due_at, id LIMIT 100) AS due
       ) AS counted WHERE before < ${SUBJECTS_IN_A_BATCH}))
     RETURNING type, cause, to_json(subjects) AS subjects, greatest(queued_at, due_at) AS since`,
  );
  for (const [type, rows] of groupBy(taken, (row) => row.type)) {
    await sql.query(
      'UPDATE threatweir.indicator_state SET type_stamps = type_stamps || jsonb_build_object($1::text, gen_random_uuid())',
      [type],
    );
    const queued = rows.flatMap(({ subjects }) => subjects);
    if (type === 'url') await addUrlKeys(sql, queued);
    const causes = new Map<string, string>();
    for (const cause of CAUSES) {
      const subjects = rows.flatMap((row) => (row.cause === cause ? row.subjects : []));
      if (subjects.length > 0) for (const value of await subjectsOf(sql, { type, cause, subjects })) causes.set(value, cause);
    }
    const linked = await linkedWith(sql, type, [...queued, ...causes.keys()]);
    for (const value of linked.all) if (!causes.has(value)) causes.set(value, 'related');
    const values = [...causes.keys()];
    const since = new Date(Math.min(...rows.map((row) => row.since.getTime()))).toISOString();
    if (values.length > 0)
      await sql.query(storeStatement(type), [
        values,
        values.map(uuidOf),
        [...causes.values()],
        since,
        linked.hasOwners,
        linked.privately,
      ]);
  }
}

export class StoreWriter {
  /** The write in progress. All callers share it, so that they do not each hold a connection. */
  private writing?: Promise<void>;

  /** `isOwner` says that this process's settings are to replace the stored ones. Otherwise they are used only if there are none. */
  constructor(
    private readonly database: Database,
    private readonly settings: Settings,
    private isOwner = false,
  ) {}

  /** The store's state, once it has settings. A request passes its own `reader`, so that this counts against the readers' share. */
  async state(reader: Sql = this.database): Promise<StoreState> {
    for (;;) {
      const mayBeOthers = this.isOwner;
      const state = await queryRow<StoreState>(reader, STATE);
      if (state.has_settings && !mayBeOthers) return state;
      await this.inTurn(() => this.adoptSettings());
    }
  }

  /** Writes all that is queued now, unless `signal` aborts first. Resolves to the state after that. */
  async catchUp(signal?: AbortSignal, reader: Sql = this.database): Promise<StoreState> {
    let state = await this.state(reader);
    const isWaiting = 'SELECT FROM threatweir.indicator_queue WHERE due_at <= now() AND id <= $1 LIMIT 1';
    for (let last = state.queued_up_to; state.queued_up_to !== null && !signal?.aborted;) {
      await this.inTurn(() => withoutSeqScan(this.database, writeBatch));
      const wasRequeued = state.needs_requeue;
      state = await queryRow<StoreState>(reader, STATE);
      if (wasRequeued) last = state.queued_up_to;
      if (state.queued_up_to && (await reader.query(isWaiting, [last])).length === 0 && !state.needs_requeue) break;
    }
    return state;
  }

  /** Like `catchUp`, but it resolves to nothing if the database's user may not write. */
  help(reader: Sql, signal?: AbortSignal): Promise<StoreState | undefined> {
    return this.catchUp(signal, reader).catch((error: unknown) => {
      if (!isReadOnly(error)) throw error;
      return undefined;
    });
  }

  /** Like `help`. It resolves to false if the time ran out first, or if something is queued and the database's user may not write. */
  async isCaughtUp(reader: Sql, signal?: AbortSignal): Promise<boolean> {
    const state = await this.help(reader, signal);
    if (state) return state.queued_up_to === null || !signal?.aborted;
    return (await queryRow<StoreState>(reader, STATE)).queued_up_to === null;
  }

  private inTurn(write: () => Promise<void>): Promise<void> {
    return (this.writing ??= write().finally(() => (this.writing = undefined)));
  }

  /** If the settings differ from the stored ones, every indicator is written again. */
  private async adoptSettings(): Promise<void> {
    const { active_for, tlp, publish_private } = this.settings;
    await this.database.transaction(async (sql) => {
      const old = await queryRow<StoreState>(sql, 'SELECT * FROM threatweir.indicator_state FOR UPDATE');
      const isSame = old.active_for === active_for && old.tlp === tlp && old.publish_private === publish_private;
      if (old.has_settings && (isSame || !this.isOwner)) return;
      const update = 'UPDATE threatweir.indicator_state SET has_settings = true, active_for = $1, tlp = $2, publish_private = $3';
      await sql.query(update, [active_for, tlp, publish_private]);
      const outdated = old.has_settings && old.tlp !== tlp ? 'true' : `is_private AND NOT ${publish_private}`;
      await sql.query(`DELETE FROM threatweir.stix_shared WHERE name <> '' AND ${outdated}`);
      if (old.has_settings) await sql.query("SELECT threatweir.queue_everything('related')");
    });
    this.isOwner = false;
  }
}
