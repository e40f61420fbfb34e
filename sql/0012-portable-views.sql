-- The views as src/views declares them, in SQL that the lake's engines share. Their columns are as before, and so are their rows,
-- except that labels and feeds are ordered by their bytes, whatever the database's collation.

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
      (SELECT min(label COLLATE "C") COLLATE "default" FROM threatweir.worker_task_labels WHERE task_key = snapshot.task_key) AS label
    FROM threatweir.worker_task_snapshots AS snapshot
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
    FROM threatweir.worker_file_snapshots AS snapshot
  ) AS believed
  WINDOW best AS (
    PARTITION BY task_key, worker, task_id, submitted, file_key, sha1
    ORDER BY classification IS NULL, processed_rank DESC NULLS LAST,
      CAST(file_index IS NULL AS int) + CAST(sha256 IS NULL AS int) + CAST(md5 IS NULL AS int) + CAST(file_name IS NULL AS int) + CAST(file_path IS NULL AS int) + CAST(file_type IS NULL AS int) + CAST(file_subtype IS NULL AS int) + CAST(size IS NULL AS int) + CAST(entropy IS NULL AS int) + CAST(factor IS NULL AS int) + CAST(rca_factor IS NULL AS int), observed_at DESC, event_id)
) AS ranked
GROUP BY task_key, worker, task_id, submitted, file_key, sha1;

CREATE OR REPLACE VIEW threatweir.worker_metric_totals AS
SELECT worker, sampled_at, name, labels, sum(value) AS value
FROM (SELECT worker, sampled_at, name, labels - 'job' AS labels, value FROM threatweir.worker_metrics) AS samples
GROUP BY worker, sampled_at, name, labels;

CREATE OR REPLACE VIEW threatweir.urls AS
SELECT "event_id", "schema_version", "observed_at", "raw_ref", "url", "original_url", "host", "url_digest", "reported_at", "verdict", "classification", "reason", "threat_level", "threat_name", "categories", "url_sha1", "first_seen", "last_seen", "first_analysis", "last_analysis", "analysis_count", "analyses", "file_statistics", "sandbox_results", "reputations", "reputation_statistics", "extra", ingested_at
FROM threatweir.url_reports AS report
WHERE NOT EXISTS (
  SELECT 1 FROM threatweir.url_reports AS later
  WHERE later.url_digest = report.url_digest
    AND (later.reported_at, later.event_id) > (report.reported_at, report.event_id));

CREATE OR REPLACE VIEW threatweir.url_files AS
SELECT "event_id", "schema_version", "observed_at", "raw_ref", "url", "original_url", "host", "url_digest", "reported_at", "sha1", "sha256", "md5", "verdict", "classification", "threat_name", "threat_level", "trust_factor", "malware_type", "malware_family", "platform", "subplatform", "sample_size", "sample_type", "sample_available", "first_download", "last_download", "first_seen", "last_seen", "extra", ingested_at
FROM threatweir.url_file_snapshots AS file
WHERE NOT EXISTS (
  SELECT 1 FROM threatweir.url_file_snapshots AS later
  WHERE later.sha1 = file.sha1 AND later.url_digest = file.url_digest
    AND (later.reported_at, later.event_id) > (file.reported_at, file.event_id));

CREATE OR REPLACE VIEW threatweir.allow_list AS
SELECT type, value, author, reason, decided_at, expires_at FROM threatweir.allow_decisions AS decision
WHERE action = 'add' AND coalesce(expires_at > now(), true) AND NOT EXISTS (
  SELECT 1 FROM threatweir.allow_decisions AS later
  WHERE later.value = decision.value
    AND (later.decided_at, later.event_id) > (decision.decided_at, decision.event_id));

CREATE OR REPLACE VIEW threatweir.flagged_later AS
SELECT flagged_at, feeds, file.sha1, file.sha256, file.file_name, file.worker, file.task_id, file.task_key,
  file.submitted, file.verdict AS worker_verdict
FROM (
  SELECT sha1, min(CASE WHEN record_on > observed_at + INTERVAL '1' HOUR THEN observed_at ELSE record_on END) AS flagged_at,
    jsonb_agg(DISTINCT feed COLLATE "C") AS feeds, array_agg(sha256) || array_agg(md5) AS other_hashes
  FROM threatweir.detections WHERE sha1 IN (SELECT sha1 FROM threatweir.worker_file_snapshots) GROUP BY sha1
) AS flagged CROSS JOIN LATERAL (SELECT * FROM threatweir.worker_files WHERE sha1 = flagged.sha1 OFFSET 0) AS file
WHERE CASE WHEN file.submitted > file.observed_at + INTERVAL '1' HOUR THEN file.observed_at ELSE file.submitted END < flagged_at
  AND NOT EXISTS (
    SELECT 1 FROM threatweir.allow_list
    WHERE value = ANY (other_hashes) OR value = file.sha1 OR value = file.sha256 OR value = file.md5);

CREATE OR REPLACE VIEW threatweir.usage_current AS
SELECT account, period, day, username, product_code, product_name, queries, used_bytes, allocation, extra,
  reported_at, observed_at, event_id, raw_ref
FROM (
  SELECT *, max(reported_at) OVER (PARTITION BY account, period, day, username) AS latest
  FROM (
    SELECT * FROM (
      SELECT *, count(*) OVER (PARTITION BY account, period, day, username, reported_at) AS stored_rows FROM threatweir.usage_snapshots
    ) AS counted WHERE stored_rows = snapshot_rows
  ) AS whole
) AS ranked
WHERE reported_at = latest;

CREATE OR REPLACE VIEW threatweir.usage_revisions AS
SELECT account, day, username, product_code, coalesce(queries, 0) AS queries,
  CASE WHEN queries IS NULL THEN 0 ELSE used_bytes END AS used_bytes, previous_queries, previous_used_bytes, reported_at, observed_at
FROM (
  SELECT account, day, username, product_code,
    max(CASE WHEN ahead = 0 THEN queries END) AS queries, max(CASE WHEN ahead = 1 THEN queries END) AS previous_queries,
    max(CASE WHEN ahead = 0 THEN used_bytes END) AS used_bytes, max(CASE WHEN ahead = 1 THEN used_bytes END) AS previous_used_bytes,
    max(CASE WHEN ahead = 0 THEN CAST(allocation AS text) END) AS allocation, max(CASE WHEN ahead = 1 THEN CAST(allocation AS text) END) AS previous_allocation,
    min(min(CASE WHEN ahead = 0 THEN reported_at END)) OVER (PARTITION BY account, day, username, place + ahead) AS reported_at,
    min(min(CASE WHEN ahead = 0 THEN observed_at END)) OVER (PARTITION BY account, day, username, place + ahead) AS observed_at
  FROM (
    SELECT *, dense_rank() OVER (PARTITION BY account, day, username ORDER BY reported_at) AS place FROM (
    SELECT * FROM (
      SELECT *, count(*) OVER (PARTITION BY account, period, day, username, reported_at) AS stored_rows FROM threatweir.usage_snapshots
    ) AS counted WHERE stored_rows = snapshot_rows
    ) AS whole WHERE period = 'day'
  ) AS numbered CROSS JOIN (VALUES (0), (1)) AS uses (ahead)
  GROUP BY account, day, username, place + ahead, product_code
) AS pairs
WHERE product_code IS NOT NULL AND reported_at IS NOT NULL
  AND (queries IS DISTINCT FROM previous_queries
    OR used_bytes IS DISTINCT FROM previous_used_bytes
    OR allocation IS DISTINCT FROM previous_allocation);

CREATE OR REPLACE VIEW threatweir.account_state AS
SELECT account, type, key, data, reported_at
FROM (
  SELECT *, row_number() OVER (PARTITION BY type, account, key ORDER BY reported_at DESC) AS place FROM threatweir.account_changes
) AS ranked
WHERE place = 1 AND data IS NOT NULL;

CREATE OR REPLACE VIEW threatweir.account_company AS
SELECT account,
  (data ->> 'name')::text AS "name",
  (data ->> 'user_count')::bigint AS "user_count",
  reported_at
FROM threatweir.account_state AS state WHERE state.type IN ('company');

CREATE OR REPLACE VIEW threatweir.account_users AS
SELECT account,
  (data ->> 'username')::text AS "username",
  nullif(data -> 'email_addresses', 'null') AS "email_addresses",
  (data ->> 'description')::text AS "description",
  (data ->> 'enabled')::boolean AS "enabled",
  (data ->> 'created_at')::timestamptz AS "created_at",
  (data ->> 'updated_at')::timestamptz AS "updated_at",
  reported_at
FROM threatweir.account_state AS state WHERE state.type IN ('users');

CREATE OR REPLACE VIEW threatweir.account_licences AS
SELECT account,
  (data ->> 'strain')::text AS "strain",
  (data ->> 'id')::bigint AS "id",
  (data ->> 'type')::text AS "type",
  nullif(data -> 'products', 'null') AS "products",
  (data ->> 'limit_type')::text AS "limit_type",
  (data ->> 'is_unlimited')::boolean AS "is_unlimited",
  (data ->> 'limit')::bigint AS "limit",
  (data ->> 'available_limit')::bigint AS "available_limit",
  (data ->> 'start_date')::date AS "start_date",
  (data ->> 'end_date')::date AS "end_date",
  (data ->> 'created_at')::timestamptz AS "created_at",
  (data ->> 'updated_at')::timestamptz AS "updated_at",
  reported_at
FROM threatweir.account_state AS state WHERE state.type IN ('licences');

CREATE OR REPLACE VIEW threatweir.account_limits AS
SELECT account,
  (data ->> 'id')::bigint AS "id",
  (data ->> 'strain')::text AS "strain",
  (data ->> 'license_id')::bigint AS "license_id",
  (data ->> 'is_unlimited')::boolean AS "is_unlimited",
  (data ->> 'limit')::bigint AS "limit",
  nullif(data -> 'usernames', 'null') AS "usernames",
  (data ->> 'created_at')::timestamptz AS "created_at",
  (data ->> 'updated_at')::timestamptz AS "updated_at",
  reported_at
FROM threatweir.account_state AS state WHERE state.type IN ('limits');

CREATE OR REPLACE VIEW threatweir.account_alerts AS
SELECT account,
  (data ->> 'product_id')::text AS "product_id",
  nullif(data -> 'emails', 'null') AS "emails",
  nullif(data -> 'thresholds', 'null') AS "thresholds",
  (data ->> 'enabled')::boolean AS "enabled",
  reported_at
FROM threatweir.account_state AS state WHERE state.type IN ('alerts');

CREATE OR REPLACE VIEW threatweir.usage_quotas AS
SELECT account, type = 'company_quotas' AS company, key,
  nullif(data -> 'products', 'null') AS "products",
  nullif(data -> 'users', 'null') AS "users",
  (data ->> 'limit_type')::text AS "limit_type",
  (data ->> 'limit')::bigint AS "limit",
  nullif(data -> 'limit_size', 'null') AS "limit_size",
  (data ->> 'limit_exceeded')::boolean AS "limit_exceeded",
  (data ->> 'start_date')::date AS "start_date",
  (data ->> 'end_date')::date AS "end_date",
  nullif(data -> 'free_flex', 'null') AS "free_flex",
  nullif(data -> 'limit_size_per_file', 'null') AS "limit_size_per_file",
  nullif(data -> 'entitlements', 'null') AS "entitlements",
  nullif(data -> 'allocation', 'null') AS "allocation",
  reported_at
FROM threatweir.account_state AS state WHERE state.type IN ('quotas', 'company_quotas');

CREATE OR REPLACE VIEW threatweir.usage_date_ranges AS
SELECT account, type = 'company_date_ranges' AS company,
  (data ->> 'start_date')::date AS "start_date",
  (data ->> 'end_date')::date AS "end_date",
  nullif(data -> 'products', 'null') AS "products",
  (data ->> 'count')::bigint AS "count",
  (data ->> 'used_bytes')::bigint AS "used_bytes",
  reported_at
FROM threatweir.account_state AS state WHERE state.type IN ('date_ranges', 'company_date_ranges');

CREATE OR REPLACE VIEW threatweir.usage_rule_sets AS
SELECT account,
  (data ->> 'product')::text AS "product",
  (data ->> 'number_of_active_rulesets')::bigint AS "number_of_active_rulesets",
  reported_at
FROM threatweir.account_state AS state WHERE state.type IN ('rule_sets');

CREATE OR REPLACE VIEW threatweir.open_gaps AS
SELECT "event_id", "schema_version", "observed_at", "raw_ref", "source", "stream", "reason", "from_time", "to_time", "subject", "detail", ingested_at
FROM threatweir.gaps
WHERE NOT EXISTS (SELECT 1 FROM threatweir.resolutions WHERE problem_id = gaps.event_id);

CREATE OR REPLACE VIEW threatweir.open_dead_letters AS
SELECT "event_id", "schema_version", "observed_at", "raw_ref", "source", "stream", "reason", "payload", "fingerprint", ingested_at
FROM threatweir.dead_letters
WHERE NOT EXISTS (SELECT 1 FROM threatweir.resolutions WHERE problem_id = dead_letters.event_id);
