CREATE TABLE threatweir.allow_decisions (
  event_id text COLLATE "C" PRIMARY KEY,
  schema_version bigint NOT NULL,
  observed_at timestamptz NOT NULL,
  raw_ref text NOT NULL,
  action text NOT NULL,
  type text NOT NULL,
  value text NOT NULL,
  author text NOT NULL,
  reason text,
  decided_at timestamptz NOT NULL,
  expires_at timestamptz,
  ingested_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON threatweir.allow_decisions USING hash (value);

-- The values whose latest decision is to allow them, until that expires.
CREATE VIEW threatweir.allow_list AS
SELECT type, value, author, reason, decided_at, expires_at FROM threatweir.allow_decisions AS decision
WHERE action = 'add' AND coalesce(expires_at > now(), true) AND NOT EXISTS (
  SELECT FROM threatweir.allow_decisions AS later
  WHERE later.value = decision.value AND (later.decided_at, later.event_id) > (decision.decided_at, decision.event_id));

-- What each source has said of files, and of URLs, in one form. `first_seen` and `last_seen` are the service's times.
-- `said_at` orders what one source has said, and is null where it gave no verdict.
CREATE VIEW threatweir.file_sightings AS
SELECT 'family_feed'::text AS source, feed AS origin, sha1, sha256, md5, sample_size AS size, 'malicious'::text AS verdict,
  NULL::text AS threat_name, family_name AS family, tags, least(first_seen_on, record_on) AS first_seen,
  greatest(last_seen_on, record_on) AS last_seen, record_on AS said_at, observed_at, event_id AS reference
FROM threatweir.detections
UNION ALL
SELECT 'url_files', url, sha1, sha256, md5, sample_size, verdict, threat_name, malware_family, NULL::jsonb,
  least(first_seen, first_download), greatest(last_seen, last_download),
  CASE WHEN classification IS NOT NULL THEN reported_at END, observed_at, event_id
FROM threatweir.url_file_snapshots
UNION ALL
SELECT 'workers', worker, sha1, sha256, md5, size, verdict, threat_name, nullif(split_part(threat_name, '.', 3), ''), NULL::jsonb,
  submitted, coalesce(processed, submitted),
  CASE WHEN classification IS NOT NULL THEN coalesce(processed, submitted) END, observed_at, task_key
FROM threatweir.worker_file_snapshots;

CREATE VIEW threatweir.url_sightings AS
SELECT 'url_reports'::text AS source, reason AS origin, url, verdict, threat_name,
  least(first_seen, first_analysis) AS first_seen,
  coalesce(greatest(last_seen, last_analysis), (
    SELECT max((reputation ->> 'detect_time')::timestamptz) FROM jsonb_array_elements(reputations) AS reputation)) AS last_seen,
  reported_at AS said_at, observed_at, event_id AS reference
FROM threatweir.url_reports
UNION ALL
SELECT 'url_notifications', NULL::text, url, 'unknown'::text, NULL::text, analysis_time, analysis_time, NULL::timestamptz, observed_at, event_id
FROM threatweir.url_analyses;

CREATE INDEX ON threatweir.url_reports USING gin (jsonb_path_query_array(analyses, '$[*].serving_ip_address'))
WHERE verdict IN ('malicious', 'suspicious');

-- Files that a Worker saw before any feed listed them.
CREATE VIEW threatweir.flagged_later AS
SELECT flagged_at, feeds, file.sha1, file.sha256, file.file_name, file.worker, file.task_id, file.task_key, file.submitted,
  file.verdict AS worker_verdict
FROM (
  SELECT sha1, min(record_on) AS flagged_at, jsonb_agg(DISTINCT feed) AS feeds, array_agg(sha256) || array_agg(md5) AS other_hashes
  FROM threatweir.detections WHERE sha1 IN (SELECT sha1 FROM threatweir.worker_file_snapshots) GROUP BY sha1
) AS flagged, LATERAL (SELECT * FROM threatweir.worker_files WHERE sha1 = flagged.sha1 OFFSET 0) AS file
WHERE file.submitted < flagged_at
  AND NOT EXISTS (SELECT FROM threatweir.allow_list WHERE value = ANY (other_hashes || ARRAY[file.sha1, file.sha256, file.md5]));

-- What TAXII serves and the indicator topic holds. src/intel/feed-writer.ts is its one writer.
CREATE TABLE threatweir.feed_objects (
  id text COLLATE "C" NOT NULL,
  collection text COLLATE "C" NOT NULL,
  -- In Unix milliseconds. No two are equal, and they rise in the order of commits.
  added bigint NOT NULL,
  created timestamptz NOT NULL,
  modified timestamptz NOT NULL,
  data jsonb NOT NULL,
  -- When it is next to be sent to the indicator topic.
  publish_at timestamptz,
  PRIMARY KEY (id, collection)
);
CREATE INDEX ON threatweir.feed_objects (collection, added);
CREATE INDEX ON threatweir.feed_objects (publish_at) WHERE publish_at IS NOT NULL;

-- One row, whose lock makes the writers take turns.
CREATE TABLE threatweir.feed_state (
  last_added bigint NOT NULL,
  settings text
);
INSERT INTO threatweir.feed_state VALUES (0, NULL);

-- The hashes and URLs of which something new is known. A row holds many, so that it costs the sink next to nothing.
CREATE TABLE threatweir.feed_queue (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  due_at timestamptz NOT NULL DEFAULT now(),
  subjects text[] NOT NULL
);
ALTER TABLE threatweir.feed_queue ALTER subjects SET STORAGE EXTERNAL;
CREATE INDEX ON threatweir.feed_queue (due_at, id);

-- Its argument is a query for the subjects of the rows in `added`.
CREATE FUNCTION threatweir.queue_for_feed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE format('INSERT INTO threatweir.feed_queue (subjects)
    SELECT array_agg(subject) FROM (SELECT subject, (row_number() OVER () - 1) / 1000 AS part FROM (%s) AS new (subject)) AS parts
    GROUP BY part', TG_ARGV[0]);
  RETURN NULL;
END $$;
CREATE TRIGGER queue_for_feed AFTER INSERT ON threatweir.detections REFERENCING NEW TABLE AS added
FOR EACH STATEMENT EXECUTE FUNCTION threatweir.queue_for_feed('SELECT sha1 FROM added');
CREATE TRIGGER queue_for_feed AFTER INSERT ON threatweir.url_reports REFERENCING NEW TABLE AS added
FOR EACH STATEMENT EXECUTE FUNCTION threatweir.queue_for_feed('SELECT url FROM added');
CREATE TRIGGER queue_for_feed AFTER INSERT ON threatweir.url_analyses REFERENCING NEW TABLE AS added
FOR EACH STATEMENT EXECUTE FUNCTION threatweir.queue_for_feed('SELECT url FROM added');
CREATE TRIGGER queue_for_feed AFTER INSERT ON threatweir.url_file_snapshots REFERENCING NEW TABLE AS added
FOR EACH STATEMENT EXECUTE FUNCTION threatweir.queue_for_feed('SELECT sha1 FROM added UNION SELECT url COLLATE "C" FROM added');
CREATE TRIGGER queue_for_feed AFTER INSERT ON threatweir.worker_file_snapshots REFERENCING NEW TABLE AS added
FOR EACH STATEMENT EXECUTE FUNCTION threatweir.queue_for_feed('SELECT coalesce(sha1, sha256, md5) FROM added');

-- An operator's decision goes before any backlog, and comes up again when it expires.
CREATE FUNCTION threatweir.queue_decision() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO threatweir.feed_queue (due_at, subjects)
  SELECT due_at, array_agg(value) FROM added, unnest(ARRAY['-infinity', expires_at]) AS due_at WHERE due_at IS NOT NULL GROUP BY due_at;
  RETURN NULL;
END $$;
CREATE TRIGGER queue_decision AFTER INSERT ON threatweir.allow_decisions REFERENCING NEW TABLE AS added
FOR EACH STATEMENT EXECUTE FUNCTION threatweir.queue_decision();
