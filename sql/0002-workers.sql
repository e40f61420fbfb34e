CREATE TABLE threatweir.worker_task_snapshots (
  event_id text COLLATE "C" PRIMARY KEY,
  schema_version bigint NOT NULL,
  observed_at timestamptz NOT NULL,
  raw_ref text NOT NULL,
  task_key text COLLATE "C" NOT NULL,
  worker text NOT NULL,
  task_id bigint NOT NULL,
  submitted timestamptz NOT NULL,
  status text NOT NULL,
  processed timestamptz,
  verdict text NOT NULL,
  threat_name text,
  file_count bigint NOT NULL,
  report_values bigint NOT NULL,
  worker_hostname text,
  worker_ip jsonb,
  worker_address jsonb,
  direct_sender text,
  forwarded_for jsonb,
  custom_data jsonb,
  file_link text,
  deep_cloud_analysis jsonb,
  extra jsonb,
  ingested_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON threatweir.worker_task_snapshots (task_key);
CREATE INDEX ON threatweir.worker_task_snapshots (submitted);

CREATE TABLE threatweir.worker_file_snapshots (
  event_id text COLLATE "C" PRIMARY KEY,
  schema_version bigint NOT NULL,
  observed_at timestamptz NOT NULL,
  raw_ref text NOT NULL,
  task_key text COLLATE "C" NOT NULL,
  worker text NOT NULL,
  task_id bigint NOT NULL,
  submitted timestamptz NOT NULL,
  processed timestamptz,
  file_key text COLLATE "C" NOT NULL,
  is_submitted boolean NOT NULL,
  file_index bigint,
  parent_index bigint,
  sha1 text COLLATE "C",
  sha256 text COLLATE "C",
  md5 text COLLATE "C",
  hashes jsonb NOT NULL,
  file_name text,
  file_path text,
  file_type text,
  file_subtype text,
  size bigint,
  entropy double precision,
  verdict text NOT NULL,
  classification text,
  threat_name text,
  factor bigint,
  rca_factor bigint,
  propagated boolean,
  ingested_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON threatweir.worker_file_snapshots (task_key);
CREATE INDEX ON threatweir.worker_file_snapshots (sha1);
CREATE INDEX ON threatweir.worker_file_snapshots (sha256);
CREATE INDEX ON threatweir.worker_file_snapshots (md5);

CREATE TABLE threatweir.worker_task_labels (
  event_id text COLLATE "C" PRIMARY KEY,
  schema_version bigint NOT NULL,
  observed_at timestamptz NOT NULL,
  raw_ref text NOT NULL,
  task_key text COLLATE "C" NOT NULL,
  worker text NOT NULL,
  task_id bigint NOT NULL,
  submitted timestamptz NOT NULL,
  label text NOT NULL,
  ingested_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON threatweir.worker_task_labels (task_key);

-- The first value that is not null, in the order that the call gives.
CREATE FUNCTION threatweir.keep_first(anyelement, anyelement) RETURNS anyelement LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE AS 'SELECT $1';
CREATE AGGREGATE threatweir.first_known(anyelement) (SFUNC = threatweir.keep_first, STYPE = anyelement, PARALLEL = SAFE);

-- A task at its fullest: each column from the best snapshot that has it. No part of the ranking is the order of storing.
CREATE VIEW threatweir.worker_tasks AS
SELECT task_key, worker, task_id, submitted,
  threatweir.first_known(status ORDER BY rank) AS status,
  max(processed) AS processed,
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
  FROM threatweir.worker_task_snapshots
  WINDOW best AS (
    PARTITION BY task_key, worker, task_id, submitted
    ORDER BY status = 'processed' DESC, status = 'cancelled' DESC, processed DESC NULLS LAST, file_count DESC,
      report_values DESC, observed_at DESC, event_id)
) AS ranked
GROUP BY task_key, worker, task_id, submitted;

-- The same for a file. What goes with a verdict comes only from snapshots that agree with the best one's.
CREATE VIEW threatweir.worker_files AS
SELECT task_key, worker, task_id, submitted, file_key, sha1,
  max(processed) AS processed,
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
  FROM threatweir.worker_file_snapshots
  WINDOW best AS (
    PARTITION BY task_key, worker, task_id, submitted, file_key, sha1
    ORDER BY classification IS NULL, processed DESC NULLS LAST,
      num_nulls(file_index, sha256, md5, file_name, file_path, file_type, file_subtype, size, entropy, factor, rca_factor),
      observed_at DESC, event_id)
) AS ranked
GROUP BY task_key, worker, task_id, submitted, file_key, sha1;

CREATE TABLE threatweir.worker_status (
  event_id text COLLATE "C" PRIMARY KEY,
  schema_version bigint NOT NULL,
  observed_at timestamptz NOT NULL,
  raw_ref text NOT NULL,
  worker text NOT NULL,
  sampled_at timestamptz NOT NULL,
  kind text NOT NULL,
  availability text NOT NULL,
  reason text,
  paused boolean,
  load_average jsonb,
  queue_size bigint,
  max_queue_name text,
  max_queue_size bigint,
  scratch_space double precision,
  root_space double precision,
  licence_status text,
  licence_type text,
  licence_expires timestamptz,
  rule_set_id text,
  sync_revision bigint,
  sync_errors jsonb,
  errors jsonb NOT NULL,
  extra jsonb,
  ingested_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON threatweir.worker_status (worker, sampled_at);

CREATE TABLE threatweir.worker_counters (
  event_id text COLLATE "C" PRIMARY KEY,
  schema_version bigint NOT NULL,
  observed_at timestamptz NOT NULL,
  raw_ref text NOT NULL,
  worker text NOT NULL,
  sampled_at timestamptz NOT NULL,
  name text NOT NULL,
  timeframe text NOT NULL,
  value double precision,
  value_text text NOT NULL,
  ingested_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON threatweir.worker_counters (observed_at);
CREATE INDEX ON threatweir.worker_counters (worker, sampled_at);

CREATE TABLE threatweir.worker_metrics (
  event_id text COLLATE "C" PRIMARY KEY,
  schema_version bigint NOT NULL,
  observed_at timestamptz NOT NULL,
  raw_ref text NOT NULL,
  worker text NOT NULL,
  sampled_at timestamptz NOT NULL,
  name text NOT NULL,
  labels jsonb NOT NULL,
  value double precision,
  value_text text NOT NULL,
  ingested_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON threatweir.worker_metrics (observed_at);
CREATE INDEX ON threatweir.worker_metrics (worker, sampled_at);

-- An appliance's services each report a metric under their own `job`, most of them as zero.
CREATE VIEW threatweir.worker_metric_totals AS
SELECT worker, sampled_at, name, labels - 'job' AS labels, sum(value) AS value
FROM threatweir.worker_metrics
GROUP BY worker, sampled_at, name, labels - 'job';
