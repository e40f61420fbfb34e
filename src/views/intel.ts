import { bounded } from '../core/time-sql.js';
import { allowDecisions } from '../records/allow.js';
import { isSameEntry, listings, LISTS_ALLOWED } from '../records/listing.js';
import { urlFiles, urlReports } from '../records/url.js';
import { columnsOf, isLatest, type Views } from './view.js';

export const INTEL_VIEWS: Views = {
  /** The latest report of each URL, whatever the order in which they were stored. */
  urls: (sql) => `SELECT ${columnsOf(sql, urlReports)}
FROM ${sql.relation(urlReports.table)} AS report
WHERE ${isLatest(sql, urlReports, 'report', ['url_digest'], 'reported_at')}`,

  /** Each URL's first verdict, and every change to it. */
  url_verdicts: (sql) => `SELECT * FROM (
  SELECT url, host, url_digest, reported_at, verdict, reason, threat_name, event_id,
    lag(verdict) OVER (PARTITION BY url_digest, url, host ORDER BY reported_at, event_id) AS previous_verdict
  FROM ${sql.relation(urlReports.table)}
) AS reports
WHERE verdict IS DISTINCT FROM previous_verdict`,

  url_files: (sql) => `SELECT ${columnsOf(sql, urlFiles)}
FROM ${sql.relation(urlFiles.table)} AS file
WHERE ${isLatest(sql, urlFiles, 'file', ['sha1', 'url_digest'], 'reported_at')}`,

  /** The values whose latest decision is to allow them, until that expires; and those that a feed allows, with its name as their author. */
  allow_list: (
    sql,
  ) => `SELECT type, value, author, reason, decided_at, expires_at FROM ${sql.relation(allowDecisions.table)} AS decision
WHERE action = 'add' AND coalesce(expires_at > ${sql.now}, true) AND ${isLatest(sql, allowDecisions, 'decision', ['value'], 'decided_at')}
UNION ALL
SELECT CASE WHEN type <> 'file' THEN type WHEN value = md5 THEN 'md5' WHEN value = sha256 THEN 'sha256' ELSE 'sha1' END,
  value, source, reason, listed_at, expires_at
FROM ${sql.relation(listings.table)} AS listing
WHERE action = 'allow' AND coalesce(expires_at > ${sql.now}, true) AND ${isLatest(sql, listings, 'listing', ['value'], 'listed_at', `${LISTS_ALLOWED} AND ${isSameEntry('later', 'listing')}`)}`,

  /** Files that a Worker saw before any feed listed them. */
  flagged_later: (
    sql,
  ) => `SELECT flagged_at, feeds, file.sha1, file.sha256, file.file_name, file.worker, file.task_id, file.task_key,
  file.submitted, file.verdict AS worker_verdict
FROM (
  SELECT sha1, min(${bounded('record_on', 'observed_at')}) AS flagged_at,
    ${sql.jsonList('feed')} AS feeds, array_agg(sha256) || array_agg(md5) AS other_hashes
  FROM ${sql.relation('detections')} WHERE sha1 IN (SELECT sha1 FROM ${sql.relation('worker_file_snapshots')}) GROUP BY sha1
) AS flagged ${sql.joinView(sql.relation('worker_files'), 'file', 'sha1', 'flagged.sha1')}
WHERE ${bounded('file.submitted', 'file.observed_at')} < flagged_at
  AND NOT EXISTS (
    SELECT 1 FROM ${sql.relation('allow_list')}
    WHERE type IN ('md5', 'sha1', 'sha256')
      AND (${sql.contains('other_hashes', 'value')} OR value = file.sha1 OR value = file.sha256 OR value = file.md5))`,
};
