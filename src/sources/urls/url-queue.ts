import type { Database } from '../../backends/database/database.js';
import { errorCode, Failure } from '../../core/failure.js';
import { cleanJsonText, stringifyJson } from '../../core/json.js';
import { retry } from '../../core/retry.js';
import { DAY, HOUR } from '../../core/time.js';
import { urlColumns } from '../../records/url.js';
import type { FilesOutcome, QueuedUrl, ReportOutcome, UrlSelection, VersionChange } from './queued-url.js';

const onDomains = (parameter: string): string =>
  `EXISTS (SELECT FROM unnest(${parameter}::text[]) AS domain WHERE right('.' || host, length(domain) + 1) = '.' || domain)`;

/** These SQL conditions take $1 to $3 from `selectionParameters`. */
const WATCHED = 'url_digest = ANY ($3::text[])';
export const ALLOWED = `(${WATCHED} OR ((cardinality($1::text[]) = 0 OR ${onDomains('$1')}) AND NOT ${onDomains('$2')}))`;

export function selectionParameters({ include_domains, exclude_domains, watch }: UrlSelection): unknown[] {
  return [include_domains, exclude_domains, watch.map((url) => urlColumns(url).url_digest)];
}

const COLUMNS = 'url_digest, url, extract(epoch FROM analysed_at)::float8 AS analysed_at, report_versions, file_versions, paging';

const VERSION_CHANGE = 'url_digest text, "from" jsonb, "to" jsonb';

const DEADLOCK = '40P01';

/**
 * The URLs that wait for a report or for their files, and the day's budget. The queue is the table `url_queue`, so it outlives
 * restarts. A trigger adds the URL of every stored notification. Only the holder of the stream's lease takes from it.
 */
export class UrlQueue {
  constructor(
    private readonly database: Database,
    private readonly account: string,
  ) {}

  /** Adds the watched URLs that are due, brings back times that lie in the future, and drops the URLs that the filters exclude. */
  async prepare(selection: UrlSelection, now: number): Promise<void> {
    const watched = new Map(selection.watch.map(urlColumns).map((columns) => [columns.url_digest, columns]));
    await this.query(
      `INSERT INTO threatweir.url_queue AS queue (url_digest, url, host, due_at)
       SELECT url_digest, original_url, host, to_timestamp($2) FROM json_to_recordset($1::text::json) AS (url_digest text, original_url text, host text)
       ORDER BY url_digest COLLATE "C"
       ON CONFLICT (url_digest) DO UPDATE SET due_at = least(queue.due_at, excluded.due_at)
       WHERE coalesce(queue.answered_at <= to_timestamp($2 - $3), true)`,
      [stringifyJson([...watched.values()]), now, selection.watch_interval],
    );
    // The times that were set while the service's clock was ahead would put off these URLs for as long, or for ever.
    await this.query(
      `UPDATE threatweir.url_queue SET answered_at = to_timestamp($1), due_at = to_timestamp($1),
         files_due_at = CASE WHEN files_due_at IS NOT NULL THEN to_timestamp($1) END
       WHERE answered_at > to_timestamp($1::float8 + ${HOUR}) OR files_due_at > to_timestamp($1::float8 + ${2 * HOUR})`,
      [now],
    );
    await this.dropExcluded(selection, now);
  }

  async dropExcluded(selection: UrlSelection, now: number): Promise<void> {
    await this.query(
      `UPDATE threatweir.url_queue SET asked_at = greatest(asked_at, notified_at), asked_for = analysed_at, due_at = NULL, files_due_at = NULL
       WHERE (notified OR files_due_at IS NOT NULL OR due_at <= to_timestamp($4)) AND NOT ${ALLOWED}`,
      [...selectionParameters(selection), now],
    );
  }

  /** How much of the day's `budget` is kept for the URLs that fall due again before the day ends. That is at most half of it. */
  async reserve(selection: UrlSelection, now: number, budget: number): Promise<number> {
    const [row] = await this.query<{ count: number }>(
      `SELECT count(*) FROM (
         SELECT FROM threatweir.url_queue WHERE due_at < to_timestamp($4) AND NOT ${WATCHED} AND ${ALLOWED} LIMIT $5) AS due`,
      [...selectionParameters(selection), (Math.floor(now / DAY) + 1) * DAY, Math.ceil(budget / 2)],
    );
    return row?.count ?? 0;
  }

  /**
   * Returns up to `limit` URLs: watched ones first, then newly notified ones, then those that are due again. At most
   * `unreserved` are of the first two sorts. They stay queued until `saveReportOutcomes` is called.
   */
  dueForReports(selection: UrlSelection, now: number, limit: number, unreserved: number): Promise<QueuedUrl[]> {
    const due = 'due_at <= to_timestamp($4)';
    const part = (rank: number, condition: string, order: string): string =>
      `(SELECT ${COLUMNS}, ${rank} AS rank FROM threatweir.url_queue WHERE ${condition} AND ${ALLOWED} ORDER BY ${order} LIMIT $5)`;
    const watched = part(1, `${WATCHED} AND (notified OR ${due})`, 'due_at');
    const notified = part(2, `notified AND (${due}) IS NOT TRUE AND NOT ${WATCHED}`, 'notified_at');
    const again = part(3, `${due} AND NOT ${WATCHED}`, 'due_at');
    const select = `(${watched} UNION ALL ${notified} ORDER BY rank LIMIT $6) UNION ALL ${again} ORDER BY rank LIMIT $5`;
    return this.query(select, [...selectionParameters(selection), now, limit, unreserved]);
  }

  /**
   * Records the outcomes of a request that was made at `askedAt`, by our clock. A URL stays queued if it has a notification that
   * was observed after that time, or that is for a later analysis.
   */
  async saveReportOutcomes(outcomes: ReportOutcome[], askedAt: Date, now: number): Promise<void> {
    await this.query(
      `UPDATE threatweir.url_queue AS queue
       SET asked_at = $2, answered_at = to_timestamp($3), report_versions = given.to, due_at = to_timestamp(given.due_at),
           -- An analysis that is dated in the future counts as made now, or it would hide every later one.
           analysed_at = date_trunc('milliseconds', threatweir.bounded(queue.analysed_at, to_timestamp($3))),
           asked_for = date_trunc('milliseconds', threatweir.bounded(to_timestamp(given.analysed_at + 0.0005), to_timestamp($3))),
           files_due_at = least(files_due_at, CASE WHEN given.wants_files THEN to_timestamp($3) END),
           -- A notification that was observed by a clock ahead of ours must not keep its URL queued.
           notified_at = CASE WHEN notified_at > $4 THEN $2 ELSE notified_at END
       FROM json_to_recordset($1::text::json) AS given (${VERSION_CHANGE}, analysed_at float8, due_at float8, wants_files boolean)
       WHERE queue.url_digest = given.url_digest AND report_versions = given.from`,
      [stringifyJson(outcomes), askedAt.toISOString(), now, new Date().toISOString()],
    );
  }

  dueForFiles(selection: UrlSelection, now: number, limit: number): Promise<QueuedUrl[]> {
    // Files count as due a few seconds early, since the service's clock is known only to the second.
    const due = 'files_due_at <= to_timestamp($4::float8 + 5)';
    return this.query(`SELECT ${COLUMNS} FROM threatweir.url_queue WHERE ${due} AND ${ALLOWED} ORDER BY files_due_at LIMIT $5`, [
      ...selectionParameters(selection),
      now,
      limit,
    ]);
  }

  async saveFileOutcomes(outcomes: FilesOutcome[]): Promise<void> {
    await this.query(
      `UPDATE threatweir.url_queue AS queue SET file_versions = given.to, paging = given.paging, files_due_at = to_timestamp(given.due_at)
       FROM json_to_recordset($1::text::json) AS given (${VERSION_CHANGE}, paging jsonb, due_at float8)
       WHERE queue.url_digest = given.url_digest AND file_versions = given.from`,
      [cleanJsonText(stringifyJson(outcomes))],
    );
  }

  /** Saves versions before they are published, as changes.ts requires. Rejects with `lease_lost` if one has changed meanwhile. */
  async savePendingVersions(what: 'report' | 'file', changes: VersionChange[]): Promise<void> {
    const updated = await this.query(
      `UPDATE threatweir.url_queue AS queue SET ${what}_versions = given.to FROM json_to_recordset($1::text::json) AS given (${VERSION_CHANGE})
       WHERE queue.url_digest = given.url_digest AND ${what}_versions = given.from RETURNING 1`,
      [stringifyJson(changes)],
    );
    if (updated.length < changes.length) throw new Failure('lease_lost', 'Another process has asked about these URLs meanwhile');
  }

  /** Counts the URLs that wait for a report or for their files. */
  async waiting(now: number): Promise<number> {
    const statement =
      'SELECT count(*) FROM threatweir.url_queue WHERE notified OR files_due_at IS NOT NULL OR due_at <= to_timestamp($1)';
    return (await this.query<{ count: number }>(statement, [now]))[0]?.count ?? 0;
  }

  /** Adds `amount`, which may be negative, to what is spent on a UTC day. Resolves to false instead if that would pass `limit`. */
  async spend(day: string, amount: number, limit: number): Promise<boolean> {
    const rows = await this.query(
      `INSERT INTO threatweir.url_budget AS budget (account, day, spent) SELECT $1, $2::text::date, $3::bigint WHERE $3::bigint <= $4::bigint
       ON CONFLICT (account, day) DO UPDATE SET spent = budget.spent + excluded.spent WHERE budget.spent + excluded.spent <= $4::bigint
       RETURNING spent`,
      [this.account, day, amount, Math.min(limit, Number.MAX_SAFE_INTEGER)],
    );
    return rows.length > 0;
  }

  async spent(day: string): Promise<number> {
    const statement = 'SELECT spent FROM threatweir.url_budget WHERE account = $1 AND day = $2::text::date';
    return (await this.query<{ spent: number }>(statement, [this.account, day]))[0]?.spent ?? 0;
  }

  /** Retries on deadlock. The sink's trigger locks the same rows in another order, so Postgres may roll this query back. */
  private query<Row>(statement: string, parameters: unknown[]): Promise<Row[]> {
    return retry(() => this.database.query<Row>(statement, parameters), {
      retries: 5,
      shouldRetry: (error) => errorCode(error) === DEADLOCK,
    });
  }
}
