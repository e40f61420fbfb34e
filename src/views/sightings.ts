// What each source has said of files, and of URLs, in one form. `first_seen` and `last_seen` are the service's times. `said_at` orders
// what one source has said, and is null where it gave no verdict. Only Postgres runs these, on its own rows or on some of the lake's.
import { workerFiles } from '../records/worker-task.js';
import { underMainNames } from './task-names.js';
import type { View } from './view.js';

const file_sightings: View = (
  sql,
) => `SELECT 'family_feed'::text AS source, feed AS origin, sha1, sha256, md5, sample_size AS size, 'malicious'::text AS verdict,
  NULL::text AS threat_name, family_name AS family, tags,
  threatweir.bounded(least(first_seen_on, record_on), observed_at) AS first_seen,
  greatest(threatweir.bounded(last_seen_on, observed_at), threatweir.bounded(record_on, observed_at)) AS last_seen,
  threatweir.bounded(record_on, observed_at) AS said_at, observed_at, event_id AS reference
FROM ${sql.relation('detections')}
UNION ALL
SELECT 'url_files', url, sha1, sha256, md5, sample_size, verdict, threat_name, malware_family, NULL::jsonb,
  threatweir.bounded(least(first_seen, first_download), observed_at),
  threatweir.bounded(greatest(last_seen, last_download), observed_at),
  CASE WHEN classification IS NOT NULL THEN reported_at END, observed_at, event_id
FROM ${sql.relation('url_file_snapshots')}
UNION ALL
SELECT 'workers', worker, sha1, sha256, md5, size, verdict, threat_name, nullif(split_part(threat_name, '.', 3), ''), NULL::jsonb,
  threatweir.bounded(submitted, observed_at), threatweir.bounded(coalesce(processed, submitted), observed_at),
  CASE WHEN classification IS NOT NULL THEN
    threatweir.bounded(coalesce(threatweir.processed_rank(processed, submitted, observed_at), submitted), observed_at) END,
  observed_at, task_key
FROM ${underMainNames(sql, workerFiles)} AS file`;

const url_sightings: View = (sql) => `SELECT 'url_reports'::text AS source, reason AS origin, url, verdict, threat_name,
  threatweir.bounded(least(first_seen, first_analysis), observed_at) AS first_seen,
  coalesce(threatweir.bounded(greatest(last_seen, last_analysis), observed_at), (
    SELECT max(threatweir.bounded((reputation ->> 'detect_time')::timestamptz, observed_at))
    FROM jsonb_array_elements(reputations) AS reputation)) AS last_seen,
  reported_at AS said_at, observed_at, event_id AS reference
FROM ${sql.relation('url_reports')}
UNION ALL
SELECT 'url_notifications', NULL::text, url, 'unknown'::text, NULL::text, threatweir.bounded(analysis_time, observed_at),
  threatweir.bounded(analysis_time, observed_at), NULL::timestamptz, observed_at, event_id
FROM ${sql.relation('url_analyses')}`;

export const SIGHTING_VIEWS = { file_sightings, url_sightings };
