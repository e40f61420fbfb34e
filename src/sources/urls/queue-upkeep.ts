// Maintenance of the URL queue outside a poll: pruning it, rebuilding it after a replay, and retrying a dead letter.
import type { Database } from '../../backends/database/database.js';
import { deleteOldRows } from '../../backends/database/old-rows.js';
import { cleanJsonText } from '../../core/json.js';
import type { RawPage } from '../../records/page.js';
import { urlColumns } from '../../records/url.js';
import type { RetryOutcome, RetryRequest } from '../source.js';
import type { PublishedVersions } from './queued-url.js';
import { FILES_SUFFIX, type UrlPollRules } from './url-poll.js';

export async function pruneUrlQueue(database: Database, { active_for }: UrlPollRules): Promise<void> {
  const idle = 'asked_at < $1 AND NOT notified AND files_due_at IS NULL';
  const queue = { table: 'url_queue', key: 'url_digest' };
  await deleteOldRows(database, { ...queue, where: `${idle} AND due_at IS NULL` });
  // A refresh that a short budget never gets to ends once its URL cannot be active any more. A retry is due at time zero.
  await deleteOldRows(database, { ...queue, where: `${idle} AND due_at < $1 AND due_at > 'epoch'`, seconds: active_for });
  await deleteOldRows(database, { table: 'url_budget', key: 'day', where: 'day < $1::timestamptz' });
}

/** A replay into an empty database queues every notified URL. This marks those that have a report as answered. */
export async function markReportedUrls(database: Database, rules: UrlPollRules): Promise<void> {
  await database.query(
    `UPDATE threatweir.url_queue AS queue
     SET asked_at = reported_at, answered_at = reported_at,
       asked_for = CASE WHEN notified_at <= reported_at THEN analysed_at END,
       due_at = CASE WHEN greatest(coalesce(greatest(last_seen, last_analysis), reported_at), analysed_at) < now() - make_interval(secs => $1) THEN NULL
         WHEN last_analysis < analysed_at THEN now()
         WHEN verdict IN ('malicious', 'suspicious') THEN reported_at + make_interval(secs => $2) END,
       files_due_at = CASE WHEN verdict IN ('malicious', 'suspicious') AND (file_statistics ->> 'total') <> '0'
         AND NOT EXISTS (SELECT FROM threatweir.url_file_snapshots WHERE url = urls.url) THEN now() END
     FROM threatweir.urls WHERE urls.url_digest = queue.url_digest AND queue.asked_at IS NULL`,
    [rules.active_for, rules.refresh_interval],
  );
}

/** Without the versions that were published since a backup, an answer that has not changed would be stored as a change. */
export async function restoreVersions(database: Database, pages: RawPage[]): Promise<void> {
  for (const { type, context } of pages) {
    const column = type === 'url_files' ? 'file_versions' : 'report_versions';
    const published = ((context.published ?? []) as PublishedVersions[]).map(({ url, ...rest }) => ({
      ...urlColumns(url),
      ...rest,
    }));
    if (published.length === 0) continue;
    await database.query(
      `INSERT INTO threatweir.url_queue AS queue (url_digest, url, host, ${column}, files_due_at)
       SELECT url_digest, original_url, host, versions, CASE WHEN wants_files THEN to_timestamp(0) END
       FROM json_to_recordset($1::text::json) AS (url_digest text, original_url text, host text, versions jsonb, wants_files boolean)
       ORDER BY url_digest COLLATE "C"
       ON CONFLICT (url_digest) DO UPDATE SET files_due_at = least(queue.files_due_at, excluded.files_due_at), ${column} = (
         SELECT jsonb_agg(version) FROM (
           SELECT DISTINCT ON (version ->> 'key') version FROM jsonb_array_elements(queue.${column} || excluded.${column}) AS version
           ORDER BY version ->> 'key', version ->> 'at' DESC, version -> 'published' DESC) AS latest)
       WHERE NOT queue.${column} @> excluded.${column}`,
      [cleanJsonText(JSON.stringify(published))],
    );
  }
}

/** Rebuilds the queue from the reports after a replay, and counts today's reports against the budget. */
export async function restoreUrlQueue(database: Database, account: string, rules: UrlPollRules): Promise<void> {
  // The queue's limit may have dropped a URL before its report was replayed. A bad one needs its row, to be refreshed.
  await database.query(
    `INSERT INTO threatweir.url_queue (url_digest, url, host)
     SELECT url_digest, original_url, host FROM threatweir.urls WHERE verdict IN ('malicious', 'suspicious')
       AND coalesce(greatest(last_seen, last_analysis), reported_at) >= now() - make_interval(secs => $1)
     ORDER BY url_digest ON CONFLICT DO NOTHING`,
    [rules.active_for],
  );
  await markReportedUrls(database, rules);
  await database.query(
    `INSERT INTO threatweir.url_budget (account, day, spent)
     SELECT $1, current_date, count(*) FROM threatweir.url_reports WHERE reported_at >= current_date HAVING count(*) > 0 ON CONFLICT DO NOTHING`,
    [account],
  );
}

/**
 * Retries a URL that the service refused. The URL has to wait for its turn in the budget, so it is queued again, and its
 * dead letter stays open until a later retry finds the report stored.
 */
export async function retryUrl(database: Database, request: RetryRequest): Promise<RetryOutcome | undefined> {
  const { payload: url = '', observed_at, page } = request;
  if (page?.type !== 'reject') return undefined;
  const { url_digest, host, url: normalised } = urlColumns(url);
  const { identity } = page.context;
  const aboutFiles = typeof identity === 'string' && identity.endsWith(FILES_SUFFIX);
  const table = aboutFiles ? 'url_file_snapshots' : 'url_reports';
  const later = await database.query(`SELECT FROM threatweir.${table} WHERE url = $1 AND observed_at > $2 LIMIT 1`, [
    normalised,
    observed_at.toISOString(),
  ]);
  const unfinished = await database.query(
    "SELECT FROM threatweir.url_queue WHERE url_digest = $1 AND (files_due_at IS NOT NULL OR paging <> 'null')",
    [url_digest],
  );
  if (later.length > 0 && (!aboutFiles || unfinished.length === 0)) return {};
  await database.query(
    `INSERT INTO threatweir.url_queue (url_digest, url, host, due_at) VALUES ($1, $2, $3, to_timestamp(0))
     ON CONFLICT (url_digest) DO UPDATE SET due_at = excluded.due_at, report_versions = '[]', file_versions = '[]'`,
    [url_digest, url, host],
  );
  return { obstacle: 'The URL is queued again. Retry once it has been fetched, to close this.' };
}
