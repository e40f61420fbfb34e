-- A URL or a host may be longer than a btree entry may be, so their indexes are hashes.

CREATE TABLE threatweir.url_analyses (
  event_id text COLLATE "C" PRIMARY KEY,
  schema_version bigint NOT NULL,
  observed_at timestamptz NOT NULL,
  raw_ref text NOT NULL,
  url text NOT NULL,
  original_url text NOT NULL,
  host text,
  url_digest text COLLATE "C" NOT NULL,
  final_url text,
  availability_status text,
  analysis_id text NOT NULL,
  analysis_time timestamptz NOT NULL,
  extra jsonb,
  ingested_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON threatweir.url_analyses USING hash (url);
CREATE INDEX ON threatweir.url_analyses (analysis_time);

CREATE TABLE threatweir.url_reports (
  event_id text COLLATE "C" PRIMARY KEY,
  schema_version bigint NOT NULL,
  observed_at timestamptz NOT NULL,
  raw_ref text NOT NULL,
  url text NOT NULL,
  original_url text NOT NULL,
  host text,
  url_digest text COLLATE "C" NOT NULL,
  reported_at timestamptz NOT NULL,
  verdict text NOT NULL,
  classification text,
  reason text,
  threat_level bigint,
  threat_name text,
  categories jsonb NOT NULL,
  url_sha1 text,
  first_seen timestamptz,
  last_seen timestamptz,
  first_analysis timestamptz,
  last_analysis timestamptz,
  analysis_count bigint,
  analyses jsonb NOT NULL,
  file_statistics jsonb NOT NULL,
  sandbox_results jsonb NOT NULL,
  reputations jsonb NOT NULL,
  reputation_statistics jsonb NOT NULL,
  extra jsonb,
  ingested_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON threatweir.url_reports (url_digest, reported_at);
CREATE INDEX ON threatweir.url_reports USING hash (url);
CREATE INDEX ON threatweir.url_reports USING hash (host);

-- The latest report of each URL, whatever the order in which they were stored.
CREATE VIEW threatweir.urls AS
SELECT * FROM threatweir.url_reports AS report
WHERE NOT EXISTS (
  SELECT FROM threatweir.url_reports AS later
  WHERE later.url_digest = report.url_digest AND (later.reported_at, later.event_id) > (report.reported_at, report.event_id));

-- Each URL's first verdict, and every change to it.
CREATE VIEW threatweir.url_verdicts AS
SELECT * FROM (
  SELECT url, host, url_digest, reported_at, verdict, reason, threat_name, event_id,
    lag(verdict) OVER (PARTITION BY url_digest, url, host ORDER BY reported_at, event_id) AS previous_verdict
  FROM threatweir.url_reports
) AS reports
WHERE verdict IS DISTINCT FROM previous_verdict;

CREATE TABLE threatweir.url_file_snapshots (
  event_id text COLLATE "C" PRIMARY KEY,
  schema_version bigint NOT NULL,
  observed_at timestamptz NOT NULL,
  raw_ref text NOT NULL,
  url text NOT NULL,
  original_url text NOT NULL,
  host text,
  url_digest text COLLATE "C" NOT NULL,
  reported_at timestamptz NOT NULL,
  sha1 text COLLATE "C" NOT NULL,
  sha256 text COLLATE "C",
  md5 text COLLATE "C",
  verdict text NOT NULL,
  classification text,
  threat_name text,
  threat_level bigint,
  trust_factor bigint,
  malware_type text,
  malware_family text,
  platform text,
  subplatform text,
  sample_size bigint,
  sample_type text,
  sample_available boolean,
  first_download timestamptz,
  last_download timestamptz,
  first_seen timestamptz,
  last_seen timestamptz,
  extra jsonb,
  ingested_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON threatweir.url_file_snapshots (sha1, url_digest, reported_at);
CREATE INDEX ON threatweir.url_file_snapshots (sha256);
CREATE INDEX ON threatweir.url_file_snapshots (md5);
CREATE INDEX ON threatweir.url_file_snapshots USING hash (url);

CREATE VIEW threatweir.url_files AS
SELECT * FROM threatweir.url_file_snapshots AS file
WHERE NOT EXISTS (
  SELECT FROM threatweir.url_file_snapshots AS later
  WHERE later.sha1 = file.sha1 AND later.url_digest = file.url_digest
    AND (later.reported_at, later.event_id) > (file.reported_at, file.event_id));

CREATE TABLE threatweir.sample_deletions (
  event_id text COLLATE "C" PRIMARY KEY,
  schema_version bigint NOT NULL,
  observed_at timestamptz NOT NULL,
  raw_ref text NOT NULL,
  account text NOT NULL,
  requested_by text NOT NULL,
  requested_at timestamptz NOT NULL,
  hash text NOT NULL,
  hash_type text,
  delete_on timestamptz,
  outcome text NOT NULL,
  detail text,
  ingested_at timestamptz NOT NULL DEFAULT now()
);

-- What is still to be asked about each URL. src/sources/url-queue.ts explains it.
CREATE TABLE threatweir.url_queue (
  url_digest text COLLATE "C" PRIMARY KEY,
  url text NOT NULL,
  host text,
  -- By our clock: when its latest notification was observed, and when its report was last asked for.
  notified_at timestamptz,
  asked_at timestamptz,
  -- By the service's clock.
  analysed_at timestamptz,
  -- The latest analysis that was known when its report was last asked for.
  asked_for timestamptz,
  answered_at timestamptz,
  due_at timestamptz,
  files_due_at timestamptz,
  notified boolean GENERATED ALWAYS AS (
    coalesce(notified_at > coalesce(asked_at, '-infinity') OR analysed_at > coalesce(asked_for, '-infinity'), false)) STORED,
  report_versions jsonb NOT NULL DEFAULT '[]',
  file_versions jsonb NOT NULL DEFAULT '[]',
  paging jsonb
);
CREATE INDEX ON threatweir.url_queue (notified_at) WHERE notified;
CREATE INDEX ON threatweir.url_queue (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX ON threatweir.url_queue (files_due_at) WHERE files_due_at IS NOT NULL;

-- In the sink's own transaction, so that no notification is stored and not queued.
CREATE FUNCTION threatweir.queue_notified_urls() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO threatweir.url_queue AS queue (url_digest, url, host, notified_at, analysed_at)
  SELECT url_digest, min(original_url), min(host), max(observed_at), date_trunc('milliseconds', max(analysis_time))
  FROM added GROUP BY url_digest ORDER BY url_digest
  ON CONFLICT (url_digest) DO UPDATE
  SET notified_at = greatest(queue.notified_at, excluded.notified_at), analysed_at = greatest(queue.analysed_at, excluded.analysed_at);
  RETURN NULL;
END $$;
CREATE TRIGGER queue_notified_urls AFTER INSERT ON threatweir.url_analyses
REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION threatweir.queue_notified_urls();

CREATE TABLE threatweir.url_budget (
  account text,
  day date,
  spent bigint NOT NULL,
  PRIMARY KEY (account, day)
);
