// How far each destination has come, and the judgement of that.
import type { Sql } from '../../backends/database/database.js';
import type { Destination } from '../../config/destinations.js';
import { MINUTE } from '../../core/time.js';
import type { Services } from '../../pipeline/services.js';
import { WAS_RESTORED } from './ledger.js';
import { IS_QUEUED } from './queue.js';
import { settingsOf } from './registry.js';

/** Work that has waited this long while nothing moved is stuck. */
const STUCK_AFTER = 2 * MINUTE;

export interface Progress {
  settings: string | null;
  needs_sync: boolean;
  /** How many subjects, findings and messages wait. */
  lag: number;
  /** How many of the messages have failed at least once. */
  retrying: number;
  /** Whether anything can be done now. */
  is_due: boolean;
  /** When the oldest of the waiting changes was committed. */
  waiting_since: Date | null;
  delivered: number;
  moved_at: Date;
  /** How long, in seconds, work has waited while nothing moved. */
  stuck_for: number;
  paused_until: Date | null;
  error: string | null;
  error_at: Date | null;
}

/** There is none if no process has registered the destination. */
export async function readProgress(sql: Sql, scope: string, { name, send }: Destination): Promise<Progress | undefined> {
  const [progress] = await sql.query<Progress>(
    `SELECT settings, needs_sync, fresh + open.count AS lag, open.retrying, waiting_since, delivered, moved_at, error, error_at,
       (needs_sync OR fresh > 0 OR open.due > 0) AND coalesce(paused_until <= now(), true) AS is_due,
       extract(epoch FROM now() - greatest(moved_at, waiting_since))::float8 AS stuck_for,
       CASE WHEN paused_until > now() THEN paused_until END AS paused_until
     FROM threatweir.destinations,
       LATERAL (SELECT coalesce(sum(remaining), 0) AS count, min(greatest(queued_at, due_at)) AS since
         FROM threatweir.destination_queue WHERE destination = destinations.id AND ${IS_QUEUED}) AS queued,
       LATERAL (SELECT count(*), min(found_at) AS since FROM threatweir.worker_findings WHERE $3 AND cursor > finding_cursor) AS found,
       LATERAL (SELECT count(*), min(due_at) AS since
         FROM threatweir.deliveries WHERE destination = destinations.id AND due_at <= $4 AND retry_at IS NULL) AS aged,
       LATERAL (SELECT count(*), count(*) FILTER (WHERE attempts > 0) AS retrying, count(*) FILTER (WHERE retry_at <= now()) AS due,
           to_timestamp(min(version) FILTER (WHERE version > 0) / 1000.0) AS since
         FROM threatweir.deliveries WHERE destination = destinations.id AND retry_at IS NOT NULL) AS open,
       LATERAL (SELECT syncs_asked > syncs_done OR ${WAS_RESTORED} AS needs_sync,
         queued.count + found.count + aged.count + cardinality(sending) AS fresh,
         least(queued.since, found.since, aged.since, open.since,
           CASE WHEN cardinality(sending) > 0 THEN to_timestamp(version / 1000.0) END) AS waiting_since) AS summed
     WHERE (scope, name) = ($1, $2)`,
    [scope, name, send.includes('findings'), new Date().toISOString()],
  );
  return progress;
}

export interface DestinationStatus {
  name: string;
  type: Destination['type'];
  state: 'ok' | 'waiting' | 'failing';
  /** Every change that was committed before this time has been delivered. It is null until the first sync has been queued. */
  position: Date | null;
  /** It is null until the first sync has been queued. */
  lag: number | null;
  retrying: number;
  delivered: number;
  dead_letters: number;
  last_error: string | null;
  last_error_at: Date | null;
  detail: string;
}

const RUN = '`threatweir run` with the role `sinks` delivers.';

function judge(progress: Progress | undefined, settings: string): Pick<DestinationStatus, 'state' | 'detail'> {
  if (progress?.settings !== settings)
    return { state: 'waiting', detail: `Nothing has been delivered under this config. ${RUN}` };
  const { needs_sync, lag, retrying, stuck_for, paused_until, error } = progress;
  const pause = paused_until ? ` It has asked for a pause until ${paused_until.toISOString()}.` : '';
  if (retrying > 0) return { state: 'failing', detail: `${retrying} messages wait for a retry. ${error}${pause}` };
  if (!needs_sync && lag === 0) return { state: 'ok', detail: '' };
  const waiting = needs_sync ? 'Every indicator is to be looked at.' : `${lag} changes wait.`;
  if (stuck_for < STUCK_AFTER || pause) return { state: 'waiting', detail: waiting + pause };
  return { state: 'failing', detail: `${waiting} Nothing has moved for ${Math.floor(stuck_for / MINUTE)} minutes. ${RUN}` };
}

export const DESTINATIONS_SOURCE = 'destinations';

export async function readDestinations({ config, backends: { database }, deployment }: Services): Promise<DestinationStatus[]> {
  const all: DestinationStatus[] = [];
  for (const destination of config.destinations) {
    const { name, type } = destination;
    const progress = await readProgress(database, await deployment.scope(), destination);
    const settings = settingsOf(destination, config);
    const known = progress?.settings === settings && !progress.needs_sync ? progress : undefined;
    const [letters] = await database.query<{ count: number }>(
      'SELECT count(*) FROM threatweir.open_dead_letters WHERE (source, stream) = ($1, $2)',
      [DESTINATIONS_SOURCE, name],
    );
    all.push({
      ...{ name, type, ...judge(progress, settings), position: known ? (known.waiting_since ?? known.moved_at) : null },
      ...{ lag: known?.lag ?? null, retrying: progress?.retrying ?? 0, delivered: progress?.delivered ?? 0 },
      ...{ dead_letters: letters?.count ?? 0, last_error: progress?.error ?? null, last_error_at: progress?.error_at ?? null },
    });
  }
  return all;
}
