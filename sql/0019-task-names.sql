-- A task that is stored under several names of its Worker is one task. src/views/task-names.ts has the rule.

-- These find the rows that share a task's id and second. The first also serves all that the index on `submitted` did.
DROP INDEX threatweir.worker_task_snapshots_submitted_idx;
CREATE INDEX ON threatweir.worker_task_snapshots (submitted, task_id);
CREATE INDEX ON threatweir.worker_file_snapshots (submitted, task_id) WHERE is_submitted;
CREATE INDEX ON threatweir.worker_task_labels (submitted, task_id);
CREATE INDEX ON threatweir.findings (submitted, task_id);

-- This one finds a Worker's host name on one day.
CREATE INDEX ON threatweir.worker_task_snapshots (worker, ((submitted AT TIME ZONE 'UTC')::date), worker_hostname COLLATE "C");

CREATE OR REPLACE VIEW threatweir.worker_task_aliases AS
SELECT submitted, task_id, alias_key, task_key, worker FROM (
SELECT submitted, task_id, task_key AS alias_key, first_value(worker) OVER task AS worker,
  first_value(task_key) OVER task AS task_key, first_value(preference) OVER task AS best
FROM (
  SELECT own.submitted, own.task_id, own.worker, own.task_key, own.preference, other.task_key AS followed,
    row_number() OVER (PARTITION BY own.submitted, own.task_id, own.task_key
      ORDER BY other.hostname IS NULL, other.sha1 IS NULL, other.sha256 IS NULL, other.task_key) AS place
  FROM (SELECT submitted, task_id, task_key, worker, preference, sha1, sha256, coalesce(hostname, (
    SELECT min(worker_hostname COLLATE "C") COLLATE "default" FROM threatweir.worker_task_snapshots AS same_day
    WHERE same_day.worker = merged.worker AND (same_day.submitted AT TIME ZONE 'UTC')::date = merged.task_day)) AS hostname
  FROM (
    SELECT submitted, task_id, task_key, worker, task_day, min(preference) AS preference,
      min(hostname COLLATE "C") COLLATE "default" AS hostname, min(sha1 COLLATE "C") COLLATE "default" AS sha1, min(sha256 COLLATE "C") COLLATE "default" AS sha256
    FROM (
      SELECT submitted, task_id, task_key, worker, (stored.submitted AT TIME ZONE 'UTC')::date AS task_day, CASE WHEN raw_ref LIKE 'raw/worker_tasks/%' THEN 1 WHEN worker = worker_hostname THEN 3 ELSE 2 END AS preference,
        worker_hostname AS hostname, CAST(NULL AS text) AS sha1, CAST(NULL AS text) AS sha256
      FROM threatweir.worker_task_snapshots AS stored
      UNION ALL SELECT submitted, task_id, task_key, worker, (stored.submitted AT TIME ZONE 'UTC')::date AS task_day, CAST(NULL AS int), CAST(NULL AS text), sha1, sha256
      FROM threatweir.worker_file_snapshots AS stored WHERE is_submitted
      UNION ALL SELECT submitted, task_id, task_key, worker, (stored.submitted AT TIME ZONE 'UTC')::date AS task_day, CAST(NULL AS int), CAST(NULL AS text), CAST(NULL AS text), CAST(NULL AS text)
      FROM threatweir.worker_task_labels AS stored
    ) AS signs
    GROUP BY submitted, task_id, task_key, worker, task_day
  ) AS merged) AS own
  JOIN (SELECT submitted, task_id, task_key, worker, preference, sha1, sha256, coalesce(hostname, (
    SELECT min(worker_hostname COLLATE "C") COLLATE "default" FROM threatweir.worker_task_snapshots AS same_day
    WHERE same_day.worker = merged.worker AND (same_day.submitted AT TIME ZONE 'UTC')::date = merged.task_day)) AS hostname
  FROM (
    SELECT submitted, task_id, task_key, worker, task_day, min(preference) AS preference,
      min(hostname COLLATE "C") COLLATE "default" AS hostname, min(sha1 COLLATE "C") COLLATE "default" AS sha1, min(sha256 COLLATE "C") COLLATE "default" AS sha256
    FROM (
      SELECT submitted, task_id, task_key, worker, (stored.submitted AT TIME ZONE 'UTC')::date AS task_day, CASE WHEN raw_ref LIKE 'raw/worker_tasks/%' THEN 1 WHEN worker = worker_hostname THEN 3 ELSE 2 END AS preference,
        worker_hostname AS hostname, CAST(NULL AS text) AS sha1, CAST(NULL AS text) AS sha256
      FROM threatweir.worker_task_snapshots AS stored
      UNION ALL SELECT submitted, task_id, task_key, worker, (stored.submitted AT TIME ZONE 'UTC')::date AS task_day, CAST(NULL AS int), CAST(NULL AS text), sha1, sha256
      FROM threatweir.worker_file_snapshots AS stored WHERE is_submitted
      UNION ALL SELECT submitted, task_id, task_key, worker, (stored.submitted AT TIME ZONE 'UTC')::date AS task_day, CAST(NULL AS int), CAST(NULL AS text), CAST(NULL AS text), CAST(NULL AS text)
      FROM threatweir.worker_task_labels AS stored
    ) AS signs
    GROUP BY submitted, task_id, task_key, worker, task_day
  ) AS merged) AS other ON own.submitted = other.submitted AND own.task_id = other.task_id
  WHERE (own.hostname = other.hostname OR own.sha1 = other.sha1 OR own.sha256 = other.sha256)
    AND coalesce(own.hostname = other.hostname, true) AND coalesce(own.sha1 = other.sha1, true) AND coalesce(own.sha256 = other.sha256, true)
) AS matched
WHERE place = 1
WINDOW task AS (PARTITION BY submitted, task_id, followed ORDER BY preference NULLS LAST, task_key)
) AS named
WHERE alias_key <> task_key AND best IS NOT NULL;

-- The rows of that view, so that a read need not work them out.
CREATE TABLE threatweir.task_aliases (
  submitted timestamptz NOT NULL,
  task_id bigint NOT NULL,
  alias_key text COLLATE "C" PRIMARY KEY,
  task_key text COLLATE "C" NOT NULL,
  worker text NOT NULL
);
CREATE INDEX ON threatweir.task_aliases (task_key);
CREATE INDEX ON threatweir.task_aliases (submitted, task_id);
CALL threatweir.fence('task_aliases');

-- The Workers' names that have a row which the rule reads, from one time up to another.
CREATE FUNCTION threatweir.task_names(timestamptz, timestamptz) RETURNS TABLE (submitted timestamptz, task_id bigint, worker text)
LANGUAGE sql STABLE AS $$
  SELECT submitted, task_id, worker FROM threatweir.worker_task_snapshots WHERE submitted BETWEEN $1 AND $2
  UNION ALL SELECT submitted, task_id, worker FROM threatweir.worker_file_snapshots WHERE submitted BETWEEN $1 AND $2 AND is_submitted
  UNION ALL SELECT submitted, task_id, worker FROM threatweir.worker_task_labels WHERE submitted BETWEEN $1 AND $2
$$;

-- Brings the table up to date for these tasks, each given by its second, its id and a name of its Worker.
CREATE FUNCTION threatweir.update_task_aliases(timestamptz[], bigint[], text[]) RETURNS void LANGUAGE sql SET enable_seqscan = off SET jit = off AS $$
  WITH shared AS MATERIALIZED (
    SELECT DISTINCT submitted, task_id FROM unnest($1, $2, $3) AS given (submitted, task_id, worker)
    WHERE EXISTS (SELECT FROM (
      SELECT submitted, task_id, worker FROM threatweir.task_names('-infinity', 'infinity')
      UNION ALL SELECT submitted, task_id, NULL FROM threatweir.task_aliases) AS other
      WHERE other.submitted = given.submitted AND other.task_id = given.task_id AND other.worker IS DISTINCT FROM given.worker OFFSET 0)
  ), due AS MATERIALIZED (
    SELECT found.* FROM shared, LATERAL (
      SELECT * FROM threatweir.worker_task_aliases WHERE submitted = shared.submitted AND task_id = shared.task_id OFFSET 0) AS found
  ), parted AS (
    DELETE FROM threatweir.task_aliases WHERE alias_key = ANY (ARRAY(
      SELECT alias_key FROM shared, LATERAL (
        SELECT alias_key FROM threatweir.task_aliases WHERE submitted = shared.submitted AND task_id = shared.task_id OFFSET 0) AS held
      EXCEPT SELECT alias_key FROM due))
  )
  INSERT INTO threatweir.task_aliases AS held SELECT * FROM due
  ON CONFLICT (alias_key) DO UPDATE SET task_key = excluded.task_key, worker = excluded.worker WHERE held.task_key <> excluded.task_key
$$;

CREATE FUNCTION threatweir.keep_task_aliases() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
  -- Writers take turns from here to their commit, so the second of two sees the rows of the first.
  PERFORM pg_advisory_xact_lock(hashtext('threatweir.task_aliases'));
  IF TG_TABLE_NAME = 'worker_file_snapshots' THEN
    PERFORM threatweir.update_task_aliases(array_agg(submitted), array_agg(task_id), array_agg(worker))
    FROM changed WHERE is_submitted HAVING count(*) > 0;
    RETURN NULL;
  END IF;
  PERFORM threatweir.update_task_aliases(array_agg(submitted), array_agg(task_id), array_agg(worker)) FROM changed HAVING count(*) > 0;
  IF TG_TABLE_NAME = 'worker_task_snapshots' THEN
    -- These rows may give a Worker its host name of the day, which all its keys of that day without one then take.
    PERFORM threatweir.update_task_aliases(array_agg(named.submitted), array_agg(named.task_id), array_agg(named.worker))
    FROM (
      SELECT * FROM (
        SELECT worker, (submitted AT TIME ZONE 'UTC')::date AS day, min(worker_hostname COLLATE "C") AS hostname
        FROM changed WHERE worker_hostname IS NOT NULL GROUP BY 1, 2) AS hosts
      WHERE NOT EXISTS (
        SELECT FROM threatweir.worker_task_snapshots
        WHERE worker = hosts.worker AND (submitted AT TIME ZONE 'UTC')::date = day AND worker_hostname COLLATE "C" <= hostname
          AND event_id NOT IN (SELECT event_id FROM changed) OFFSET 0) OFFSET 0
    ) AS hosts, LATERAL (
      SELECT * FROM threatweir.task_names(day::timestamp AT TIME ZONE 'UTC', (day + 1)::timestamp AT TIME ZONE 'UTC')
      WHERE worker = hosts.worker OFFSET 0) AS named
    HAVING count(*) > 0;
  END IF;
  RETURN NULL;
END $$;

-- Triggers fire in the order of their names. These come late, so that a writer has its turn for a short time.
DO $$
DECLARE name text;
BEGIN
  FOREACH name IN ARRAY ARRAY['worker_task_snapshots', 'worker_file_snapshots', 'worker_task_labels'] LOOP
    EXECUTE format('CREATE TRIGGER task_aliases_on_insert AFTER INSERT ON threatweir.%I REFERENCING NEW TABLE AS changed
      FOR EACH STATEMENT EXECUTE FUNCTION threatweir.keep_task_aliases()', name);
    EXECUTE format('CREATE TRIGGER task_aliases_on_delete AFTER DELETE ON threatweir.%I REFERENCING OLD TABLE AS changed
      FOR EACH STATEMENT EXECUTE FUNCTION threatweir.keep_task_aliases()', name);
  END LOOP;
END $$;

-- The tasks that are stored already, one day at a time.
SELECT threatweir.update_task_aliases(array_agg(submitted), array_agg(task_id), array_agg(worker))
FROM (
  SELECT submitted, task_id, min(worker) AS worker FROM threatweir.task_names('-infinity', 'infinity')
  GROUP BY submitted, task_id HAVING min(worker) <> max(worker)) AS shared
GROUP BY submitted::date;

CREATE OR REPLACE VIEW threatweir.worker_tasks AS
SELECT task_key, worker, task_id, submitted,
  threatweir.first_known(status ORDER BY rank) AS status,
  threatweir.first_known(processed ORDER BY processed_rank DESC) AS processed,
  threatweir.first_known(verdict ORDER BY rank) AS verdict,
  threatweir.first_known(threat_name ORDER BY rank) FILTER (WHERE verdict = best_verdict) AS threat_name,
  max(file_count) AS file_count,
  min(label) AS label,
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
  FROM (
    SELECT *, CASE
      WHEN processed > CASE WHEN submitted > observed_at + INTERVAL '1' HOUR THEN submitted + INTERVAL '1' DAY ELSE observed_at END + INTERVAL '1' HOUR
      THEN submitted ELSE processed END AS processed_rank,
      (SELECT min(label COLLATE "C") COLLATE "default" FROM (SELECT stored."event_id", stored."schema_version", stored."observed_at", stored."raw_ref", stored.task_key AS task_key, stored.worker AS worker, stored."task_id", stored."submitted", stored."label", stored."ingested_at"
    FROM threatweir.worker_task_labels AS stored WHERE NOT EXISTS (SELECT FROM threatweir.task_aliases WHERE alias_key = stored.task_key)
    UNION ALL SELECT stored."event_id", stored."schema_version", stored."observed_at", stored."raw_ref", main.task_key AS task_key, main.worker AS worker, stored."task_id", stored."submitted", stored."label", stored."ingested_at"
    FROM threatweir.worker_task_labels AS stored JOIN threatweir.task_aliases AS main ON main.alias_key = stored.task_key) AS listed WHERE listed.task_key = snapshot.task_key) AS label
    FROM (SELECT stored."event_id", stored."schema_version", stored."observed_at", stored."raw_ref", stored.task_key AS task_key, stored.worker AS worker, stored."task_id", stored."submitted", stored."status", stored."processed", stored."verdict", stored."threat_name", stored."file_count", stored."report_values", stored."worker_hostname", stored."worker_ip", stored."worker_address", stored."direct_sender", stored."forwarded_for", stored."custom_data", stored."file_link", stored."deep_cloud_analysis", stored."extra", stored."ingested_at"
    FROM threatweir.worker_task_snapshots AS stored WHERE NOT EXISTS (SELECT FROM threatweir.task_aliases WHERE alias_key = stored.task_key)
    UNION ALL SELECT stored."event_id", stored."schema_version", stored."observed_at", stored."raw_ref", main.task_key AS task_key, main.worker AS worker, stored."task_id", stored."submitted", stored."status", stored."processed", stored."verdict", stored."threat_name", stored."file_count", stored."report_values", stored."worker_hostname", stored."worker_ip", stored."worker_address", stored."direct_sender", stored."forwarded_for", stored."custom_data", stored."file_link", stored."deep_cloud_analysis", stored."extra", stored."ingested_at"
    FROM threatweir.worker_task_snapshots AS stored JOIN threatweir.task_aliases AS main ON main.alias_key = stored.task_key) AS snapshot
  ) AS believed
  WINDOW best AS (
    PARTITION BY task_key, worker, task_id, submitted
    ORDER BY status = 'processed' DESC, status = 'cancelled' DESC, processed_rank DESC NULLS LAST, file_count DESC, report_values DESC, observed_at DESC, event_id)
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
  threatweir.first_known(hashes ORDER BY -length(hashes::text), rank) AS hashes,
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
  FROM (
    SELECT *, CASE
      WHEN processed > CASE WHEN submitted > observed_at + INTERVAL '1' HOUR THEN submitted + INTERVAL '1' DAY ELSE observed_at END + INTERVAL '1' HOUR
      THEN submitted ELSE processed END AS processed_rank
    FROM (SELECT stored."event_id", stored."schema_version", stored."observed_at", stored."raw_ref", stored.task_key AS task_key, stored.worker AS worker, stored."task_id", stored."submitted", stored."processed", stored."file_key", stored."is_submitted", stored."file_index", stored."parent_index", stored."sha1", stored."sha256", stored."md5", stored."hashes", stored."file_name", stored."file_path", stored."file_type", stored."file_subtype", stored."size", stored."entropy", stored."verdict", stored."classification", stored."threat_name", stored."factor", stored."rca_factor", stored."propagated", stored."ingested_at"
    FROM threatweir.worker_file_snapshots AS stored WHERE NOT EXISTS (SELECT FROM threatweir.task_aliases WHERE alias_key = stored.task_key)
    UNION ALL SELECT stored."event_id", stored."schema_version", stored."observed_at", stored."raw_ref", main.task_key AS task_key, main.worker AS worker, stored."task_id", stored."submitted", stored."processed", stored."file_key", stored."is_submitted", stored."file_index", stored."parent_index", stored."sha1", stored."sha256", stored."md5", stored."hashes", stored."file_name", stored."file_path", stored."file_type", stored."file_subtype", stored."size", stored."entropy", stored."verdict", stored."classification", stored."threat_name", stored."factor", stored."rca_factor", stored."propagated", stored."ingested_at"
    FROM threatweir.worker_file_snapshots AS stored JOIN threatweir.task_aliases AS main ON main.alias_key = stored.task_key) AS snapshot
  ) AS believed
  WINDOW best AS (
    PARTITION BY task_key, worker, task_id, submitted, file_key, sha1
    ORDER BY classification IS NULL, processed_rank DESC NULLS LAST,
      CAST(file_index IS NULL AS int) + CAST(sha256 IS NULL AS int) + CAST(md5 IS NULL AS int) + CAST(file_name IS NULL AS int) + CAST(file_path IS NULL AS int) + CAST(file_type IS NULL AS int) + CAST(file_subtype IS NULL AS int) + CAST(size IS NULL AS int) + CAST(entropy IS NULL AS int) + CAST(factor IS NULL AS int) + CAST(rca_factor IS NULL AS int), observed_at DESC, event_id)
) AS ranked
GROUP BY task_key, worker, task_id, submitted, file_key, sha1;

CREATE OR REPLACE VIEW threatweir.worker_findings AS
SELECT "event_id", "schema_version", "observed_at", "raw_ref", "cursor", "found_at", "task_key", "worker", "task_id", "submitted", "custom_data", "file_key", "file_name", "file_path", "sha1", "sha256", "md5", "worker_verdict", "verdict", "families", "evidence", ingested_at
FROM (SELECT stored."event_id", stored."schema_version", stored."observed_at", stored."raw_ref", stored."cursor", stored."found_at", coalesce(main.task_key, stored.task_key) AS task_key, coalesce(main.worker, stored.worker) AS worker, stored."task_id", stored."submitted", stored."custom_data", stored."file_key", stored."file_name", stored."file_path", stored."sha1", stored."sha256", stored."md5", stored."worker_verdict", stored."verdict", stored."families", stored."evidence", stored."ingested_at", stored.task_key AS stored_key
    FROM threatweir.findings AS stored LEFT JOIN threatweir.task_aliases AS main ON main.alias_key = stored.task_key) AS finding
WHERE NOT EXISTS (SELECT 1 FROM threatweir.resolutions WHERE problem_id = finding.event_id)
  AND NOT EXISTS (
    SELECT 1 FROM (SELECT stored."event_id", stored."schema_version", stored."observed_at", stored."raw_ref", stored."cursor", stored."found_at", coalesce(main.task_key, stored.task_key) AS task_key, coalesce(main.worker, stored.worker) AS worker, stored."task_id", stored."submitted", stored."custom_data", stored."file_key", stored."file_name", stored."file_path", stored."sha1", stored."sha256", stored."md5", stored."worker_verdict", stored."verdict", stored."families", stored."evidence", stored."ingested_at", stored.task_key AS stored_key
    FROM threatweir.findings AS stored LEFT JOIN threatweir.task_aliases AS main ON main.alias_key = stored.task_key) AS earlier
    WHERE earlier.submitted = finding.submitted AND earlier.task_id = finding.task_id AND earlier.file_key = finding.file_key
      AND earlier.worker = finding.worker AND earlier."cursor" < finding."cursor");
