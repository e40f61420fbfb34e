CREATE TABLE threatweir.bad_fields (
  event_id text COLLATE "C" PRIMARY KEY,
  schema_version bigint NOT NULL,
  observed_at timestamptz NOT NULL,
  raw_ref text NOT NULL,
  source text NOT NULL,
  stream text NOT NULL,
  kind text NOT NULL,
  record_id text COLLATE "C",
  field text NOT NULL,
  value text NOT NULL,
  reason text NOT NULL,
  ingested_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON threatweir.bad_fields (record_id);
CREATE INDEX ON threatweir.bad_fields USING brin (observed_at) WITH (autosummarize = on);

-- The dead letters whose pages have yet to be read again, in case an earlier release rejected them for a bad optional field.
CREATE TABLE threatweir.reread_queue (
  raw_ref text COLLATE "C",
  event_id text COLLATE "C",
  queued_at timestamptz NOT NULL DEFAULT now(),
  PRIMARY KEY (raw_ref, event_id)
);

CREATE FUNCTION threatweir.queue_for_reread() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO threatweir.reread_queue (raw_ref, event_id) SELECT raw_ref, event_id FROM added ON CONFLICT DO NOTHING;
  RETURN NULL;
END $$;
CREATE TRIGGER queue_for_reread AFTER INSERT ON threatweir.dead_letters REFERENCING NEW TABLE AS added
FOR EACH STATEMENT EXECUTE FUNCTION threatweir.queue_for_reread();
INSERT INTO threatweir.reread_queue (raw_ref, event_id) SELECT raw_ref, event_id FROM threatweir.dead_letters;

-- Whether a time from outside lies further past the moment at which we saw it than clock skew explains.
-- CLOCK_SKEW in the code is the same hour.
CREATE FUNCTION threatweir.is_ahead(given timestamptz, seen timestamptz) RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE AS $$ SELECT given > seen + interval '1 hour' $$;

-- A time from outside, or the moment at which we saw it if it is ahead of that.
CREATE FUNCTION threatweir.bounded(given timestamptz, seen timestamptz) RETURNS timestamptz
LANGUAGE sql STABLE PARALLEL SAFE AS $$ SELECT CASE WHEN threatweir.is_ahead(given, seen) THEN seen ELSE given END $$;

-- Orders the reports of one task. A time of processing that is ahead counts as the earliest that it can have been. If the
-- submission is ahead too, the Worker's clock is wrong, and the time is believed within the day that a task may wait in its queue.
CREATE FUNCTION threatweir.processed_rank(processed timestamptz, submitted timestamptz, seen timestamptz) RETURNS timestamptz
LANGUAGE sql STABLE PARALLEL SAFE AS $$
  SELECT CASE
    WHEN threatweir.is_ahead(processed, CASE WHEN threatweir.is_ahead(submitted, seen) THEN submitted + interval '1 day' ELSE seen END)
    THEN submitted ELSE processed END $$;

-- These views differ from their first versions only in how they treat a time that is ahead.
CREATE OR REPLACE VIEW threatweir.worker_tasks AS
SELECT task_key, worker, task_id, submitted,
  threatweir.first_known(status ORDER BY rank) AS status,
  threatweir.first_known(processed ORDER BY processed_rank DESC) AS processed,
  threatweir.first_known(verdict ORDER BY rank) AS verdict,
  threatweir.first_known(threat_name ORDER BY rank) FILTER (WHERE verdict = best_verdict) AS threat_name,
  max(file_count) AS file_count,
  (SELECT min(label) FROM threatweir.worker_task_labels WHERE task_key = ranked.task_key) AS label,
  threatweir.first_known(worker_hostname ORDER BY rank) AS worker_hostname,
  threatweir.first_known(worker_ip ORDER BY rank) AS worker_ip,
  threatweir.first_known(worker_address ORDER BY rank) AS worker_address,
  threatweir.first_known(direct_sender ORDER BY rank) AS direct_sender,
  threatweir.first_known(forwarded_for ORDER BY rank) AS forwarded_for,
  threatweir.first_known(custom_data ORDER BY rank) AS custom_data,
  threatweir.first_known(file_link ORDER BY rank) AS file_link,
  threatweir.first_known(deep_cloud_analysis ORDER BY rank) AS deep_cloud_analysis,
  threatweir.first_known(extra ORDER BY rank) AS extra,
  threatweir.first_known(event_id ORDER BY rank) AS event_id,
  threatweir.first_known(observed_at ORDER BY rank) AS observed_at,
  threatweir.first_known(raw_ref ORDER BY rank) AS raw_ref
FROM (
  SELECT *, row_number() OVER best AS rank, first_value(verdict) OVER best AS best_verdict
  FROM threatweir.worker_task_snapshots,
    LATERAL (SELECT threatweir.processed_rank(processed, submitted, observed_at)) AS believed (processed_rank)
  WINDOW best AS (
    PARTITION BY task_key, worker, task_id, submitted
    ORDER BY status = 'processed' DESC, status = 'cancelled' DESC, processed_rank DESC NULLS LAST, file_count DESC,
      report_values DESC, observed_at DESC, event_id)
) AS ranked
GROUP BY task_key, worker, task_id, submitted;

CREATE OR REPLACE VIEW threatweir.worker_files AS
SELECT task_key, worker, task_id, submitted, file_key, sha1,
  threatweir.first_known(processed ORDER BY processed_rank DESC) AS processed,
  threatweir.first_known(is_submitted ORDER BY rank) AS is_submitted,
  threatweir.first_known(file_index ORDER BY rank) AS file_index,
  threatweir.first_known(parent_index ORDER BY rank) AS parent_index,
  threatweir.first_known(sha256 ORDER BY rank) AS sha256,
  threatweir.first_known(md5 ORDER BY rank) AS md5,
  threatweir.first_known(hashes ORDER BY length(hashes::text) DESC, rank) AS hashes,
  threatweir.first_known(file_name ORDER BY rank) AS file_name,
  threatweir.first_known(file_path ORDER BY rank) AS file_path,
  threatweir.first_known(file_type ORDER BY rank) AS file_type,
  threatweir.first_known(file_subtype ORDER BY rank) AS file_subtype,
  threatweir.first_known(size ORDER BY rank) AS size,
  threatweir.first_known(entropy ORDER BY rank) AS entropy,
  threatweir.first_known(verdict ORDER BY rank) AS verdict,
  threatweir.first_known(classification ORDER BY rank) AS classification,
  threatweir.first_known(threat_name ORDER BY rank) FILTER (WHERE verdict = best_verdict) AS threat_name,
  threatweir.first_known(factor ORDER BY rank) FILTER (WHERE verdict = best_verdict) AS factor,
  threatweir.first_known(rca_factor ORDER BY rank) FILTER (WHERE verdict = best_verdict) AS rca_factor,
  threatweir.first_known(propagated ORDER BY rank) FILTER (WHERE verdict = best_verdict) AS propagated,
  threatweir.first_known(event_id ORDER BY rank) AS event_id,
  threatweir.first_known(observed_at ORDER BY rank) AS observed_at,
  threatweir.first_known(raw_ref ORDER BY rank) AS raw_ref
FROM (
  SELECT *, row_number() OVER best AS rank, first_value(verdict) OVER best AS best_verdict
  FROM threatweir.worker_file_snapshots,
    LATERAL (SELECT threatweir.processed_rank(processed, submitted, observed_at)) AS believed (processed_rank)
  WINDOW best AS (
    PARTITION BY task_key, worker, task_id, submitted, file_key, sha1
    ORDER BY classification IS NULL, processed_rank DESC NULLS LAST,
      num_nulls(file_index, sha256, md5, file_name, file_path, file_type, file_subtype, size, entropy, factor, rca_factor),
      observed_at DESC, event_id)
) AS ranked
GROUP BY task_key, worker, task_id, submitted, file_key, sha1;

CREATE OR REPLACE VIEW threatweir.file_sightings AS
SELECT 'family_feed'::text AS source, feed AS origin, sha1, sha256, md5, sample_size AS size, 'malicious'::text AS verdict,
  NULL::text AS threat_name, family_name AS family, tags,
  threatweir.bounded(least(first_seen_on, record_on), observed_at) AS first_seen,
  greatest(threatweir.bounded(last_seen_on, observed_at), threatweir.bounded(record_on, observed_at)) AS last_seen,
  threatweir.bounded(record_on, observed_at) AS said_at, observed_at, event_id AS reference
FROM threatweir.detections
UNION ALL
SELECT 'url_files', url, sha1, sha256, md5, sample_size, verdict, threat_name, malware_family, NULL::jsonb,
  threatweir.bounded(least(first_seen, first_download), observed_at),
  threatweir.bounded(greatest(last_seen, last_download), observed_at),
  CASE WHEN classification IS NOT NULL THEN reported_at END, observed_at, event_id
FROM threatweir.url_file_snapshots
UNION ALL
SELECT 'workers', worker, sha1, sha256, md5, size, verdict, threat_name, nullif(split_part(threat_name, '.', 3), ''), NULL::jsonb,
  threatweir.bounded(submitted, observed_at), threatweir.bounded(coalesce(processed, submitted), observed_at),
  CASE WHEN classification IS NOT NULL THEN
    threatweir.bounded(coalesce(threatweir.processed_rank(processed, submitted, observed_at), submitted), observed_at) END,
  observed_at, task_key
FROM threatweir.worker_file_snapshots;

CREATE OR REPLACE VIEW threatweir.url_sightings AS
SELECT 'url_reports'::text AS source, reason AS origin, url, verdict, threat_name,
  threatweir.bounded(least(first_seen, first_analysis), observed_at) AS first_seen,
  coalesce(threatweir.bounded(greatest(last_seen, last_analysis), observed_at), (
    SELECT max(threatweir.bounded((reputation ->> 'detect_time')::timestamptz, observed_at))
    FROM jsonb_array_elements(reputations) AS reputation)) AS last_seen,
  reported_at AS said_at, observed_at, event_id AS reference
FROM threatweir.url_reports
UNION ALL
SELECT 'url_notifications', NULL::text, url, 'unknown'::text, NULL::text, threatweir.bounded(analysis_time, observed_at),
  threatweir.bounded(analysis_time, observed_at), NULL::timestamptz, observed_at, event_id
FROM threatweir.url_analyses;

CREATE OR REPLACE VIEW threatweir.flagged_later AS
SELECT flagged_at, feeds, file.sha1, file.sha256, file.file_name, file.worker, file.task_id, file.task_key, file.submitted,
  file.verdict AS worker_verdict
FROM (
  SELECT sha1, min(threatweir.bounded(record_on, observed_at)) AS flagged_at, jsonb_agg(DISTINCT feed) AS feeds,
    array_agg(sha256) || array_agg(md5) AS other_hashes
  FROM threatweir.detections WHERE sha1 IN (SELECT sha1 FROM threatweir.worker_file_snapshots) GROUP BY sha1
) AS flagged, LATERAL (SELECT * FROM threatweir.worker_files WHERE sha1 = flagged.sha1 OFFSET 0) AS file
WHERE threatweir.bounded(file.submitted, file.observed_at) < flagged_at
  AND NOT EXISTS (SELECT FROM threatweir.allow_list WHERE value = ANY (other_hashes || ARRAY[file.sha1, file.sha256, file.md5]));

-- Without settings, the feed's writer looks at every indicator again, in the background, and corrects those that were ahead.
UPDATE threatweir.feed_state SET settings = NULL;

-- A URL whose notification was ahead was not to be asked about again until then.
UPDATE threatweir.url_queue SET due_at = now() WHERE due_at > now() AND threatweir.is_ahead(analysed_at, now());
