import type { Database } from '../backends/database/database.js';
import { stringifyJson } from '../core/json.js';
import { urlColumns } from '../records/url.js';
import type { QueuedUrl, ReportOutcome, UrlQueue, UrlSelection } from '../sources/url-queue.js';

const onDomains = (parameter: string): string =>
  `EXISTS (SELECT FROM unnest(${parameter}::text[]) AS domain WHERE right('.' || host, length(domain) + 1) = '.' || domain)`;

/** With the parameters of `selecting`. */
const WATCHED = 'url_digest = ANY ($3::text[])';
const ALLOWED = `(${WATCHED} OR ((cardinality($1::text[]) = 0 OR ${onDomains('$1')}) AND NOT ${onDomains('$2')}))`;

function selecting({ include_domains, exclude_domains, watch }: UrlSelection): unknown[] {
  return [include_domains, exclude_domains, watch.map((url) => urlColumns(url).url_digest)];
}

const COLUMNS =
  'url_digest, url, extract(epoch FROM analysed_at)::float8 AS analysed_at, report_digest, file_digests, files_page';

/** The queue as the table `url_queue`, which a trigger on `url_analyses` fills. */
export class TableUrlQueue implements UrlQueue {
  constructor(
    private readonly database: Database,
    private readonly account: string,
  ) {}

  async prepare(selection: UrlSelection, now: number): Promise<void> {
    const watched = new Map(selection.watch.map(urlColumns).map((columns) => [columns.url_digest, columns]));
    await this.database.query(
      `INSERT INTO threatweir.url_queue AS queue (url_digest, url, host, due_at)
       SELECT url_digest, original_url, host, to_timestamp($2) FROM json_to_recordset($1::text::json) AS (url_digest text, original_url text, host text)
       ORDER BY url_digest COLLATE "C"
       ON CONFLICT (url_digest) DO UPDATE SET due_at = least(queue.due_at, excluded.due_at)
       WHERE coalesce(queue.answered_at <= to_timestamp($2 - $3), true)`,
      [stringifyJson([...watched.values()]), now, selection.watch_interval],
    );
    await this.database.query(
      `UPDATE threatweir.url_queue SET asked_at = greatest(asked_at, notified_at), due_at = NULL, wants_files = false
       WHERE (notified OR wants_files OR due_at <= to_timestamp($4)) AND NOT ${ALLOWED}`,
      [...selecting(selection), now],
    );
  }

  async takeReports(selection: UrlSelection, now: number, limit: number): Promise<QueuedUrl[]> {
    const due = 'due_at <= to_timestamp($4)';
    const part = (rank: number, condition: string, order: string): string =>
      `(SELECT ${COLUMNS}, ${rank} AS rank FROM threatweir.url_queue WHERE ${condition} AND ${ALLOWED} ORDER BY ${order} LIMIT $5)`;
    const parts = [
      part(1, `${WATCHED} AND (notified OR ${due})`, 'due_at'),
      part(2, `notified AND NOT ${WATCHED}`, 'notified_at'),
      part(3, `${due} AND NOT notified AND NOT ${WATCHED}`, 'due_at'),
    ];
    return this.take(`${parts.join(' UNION ALL ')} ORDER BY rank LIMIT $5`, 'report_digest = NULL', [
      ...selecting(selection),
      now,
      limit,
    ]);
  }

  async settleReports(outcomes: ReportOutcome[], askedAt: Date, now: number): Promise<void> {
    await this.database.query(
      `UPDATE threatweir.url_queue AS queue
       SET asked_at = $2, answered_at = to_timestamp($3), report_digest = given.report_digest, due_at = to_timestamp(given.due_at),
           wants_files = queue.wants_files OR given.wants_files,
           -- A notification that was observed by a clock ahead of ours must not keep its URL queued.
           notified_at = CASE WHEN notified_at > $4 THEN $2 ELSE notified_at END
       FROM json_to_recordset($1::text::json) AS given (url_digest text, report_digest text, due_at float8, wants_files boolean)
       WHERE queue.url_digest = given.url_digest`,
      [stringifyJson(outcomes), askedAt.toISOString(), now, new Date().toISOString()],
    );
  }

  takeFiles(selection: UrlSelection, limit: number): Promise<QueuedUrl[]> {
    const wanted = `SELECT ${COLUMNS} FROM threatweir.url_queue WHERE wants_files AND ${ALLOWED} ORDER BY taken_at LIMIT $4`;
    return this.take(wanted, "file_digests = '{}'", [...selecting(selection), limit]);
  }

  async settleFiles(url_digest: string, file_digests: Record<string, string>, nextPage: string | null): Promise<void> {
    await this.database.query(
      'UPDATE threatweir.url_queue SET file_digests = $2::text::jsonb, files_page = $3, wants_files = $3::text IS NOT NULL WHERE url_digest = $1',
      [url_digest, stringifyJson(file_digests), nextPage],
    );
  }

  async waiting(now: number): Promise<number> {
    const statement = 'SELECT count(*) FROM threatweir.url_queue WHERE notified OR wants_files OR due_at <= to_timestamp($1)';
    return (await this.database.query<{ count: number }>(statement, [now]))[0]?.count ?? 0;
  }

  async spend(day: string, amount: number, limit: number): Promise<boolean> {
    const rows = await this.database.query(
      `INSERT INTO threatweir.url_budget AS budget (account, day, spent) SELECT $1, $2::text::date, $3::bigint WHERE $3::bigint <= $4::bigint
       ON CONFLICT (account, day) DO UPDATE SET spent = budget.spent + excluded.spent WHERE budget.spent + excluded.spent <= $4::bigint
       RETURNING spent`,
      [this.account, day, amount, Math.min(limit, Number.MAX_SAFE_INTEGER)],
    );
    return rows.length > 0;
  }

  async spent(day: string): Promise<number> {
    const statement = 'SELECT spent FROM threatweir.url_budget WHERE account = $1 AND day = $2::text::date';
    return (await this.database.query<{ spent: number }>(statement, [this.account, day]))[0]?.spent ?? 0;
  }

  /** What was last published is forgotten until it is settled: after a crash, something newer may have been. */
  private take(select: string, forget: string, parameters: unknown[]): Promise<QueuedUrl[]> {
    return this.database.query(
      `WITH taken AS (${select}),
            forgotten AS (UPDATE threatweir.url_queue SET ${forget}, taken_at = now() WHERE url_digest IN (SELECT url_digest FROM taken))
       SELECT * FROM taken`,
      parameters,
    );
  }
}
