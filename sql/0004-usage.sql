CREATE TABLE threatweir.usage_snapshots (
  event_id text COLLATE "C" PRIMARY KEY,
  schema_version bigint NOT NULL,
  observed_at timestamptz NOT NULL,
  raw_ref text NOT NULL,
  account text NOT NULL,
  period text NOT NULL,
  day date NOT NULL,
  username text,
  reported_at timestamptz NOT NULL,
  snapshot_rows bigint NOT NULL,
  product_code text,
  product_name text,
  queries bigint NOT NULL,
  used_bytes bigint,
  allocation jsonb NOT NULL,
  extra jsonb,
  ingested_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON threatweir.usage_snapshots (day, account);

-- The latest snapshot of each period. One counts only once all its rows are stored, so it replaces the last one whole.
CREATE VIEW threatweir.usage_current AS
SELECT account, period, day, username, product_code, product_name, queries, used_bytes, allocation, extra,
  reported_at, observed_at, event_id, raw_ref
FROM (
  SELECT *, max(reported_at) FILTER (WHERE stored_rows = snapshot_rows) OVER (PARTITION BY account, period, day, username) AS latest
  FROM (
    SELECT *, count(*) OVER (PARTITION BY account, period, day, username, reported_at) AS stored_rows
    FROM threatweir.usage_snapshots
  ) AS counted
) AS ranked
WHERE reported_at = latest;

CREATE VIEW threatweir.usage_daily AS
SELECT account, day, product_code, product_name, queries, used_bytes, allocation, observed_at
FROM threatweir.usage_current WHERE period = 'day' AND username IS NULL AND product_code IS NOT NULL;

CREATE VIEW threatweir.user_usage_daily AS
SELECT account, day, username, product_code, product_name, queries, used_bytes, allocation, observed_at
FROM threatweir.usage_current WHERE period = 'day' AND username IS NOT NULL AND product_code IS NOT NULL;

CREATE VIEW threatweir.usage_monthly AS
SELECT account, day AS month, product_code, product_name, queries, used_bytes, allocation, observed_at
FROM threatweir.usage_current WHERE period = 'month' AND username IS NULL AND product_code IS NOT NULL;

CREATE VIEW threatweir.user_usage_monthly AS
SELECT account, day AS month, username, product_code, product_name, queries, used_bytes, allocation, observed_at
FROM threatweir.usage_current WHERE period = 'month' AND username IS NOT NULL AND product_code IS NOT NULL;

-- Each daily figure when it was first reported, and each time that it changed. A product that went is zero.
CREATE VIEW threatweir.usage_revisions AS
SELECT account, day, username, product_code,
  coalesce((figures -> product_code ->> 0)::bigint, 0) AS queries,
  CASE WHEN figures ? product_code THEN (figures -> product_code ->> 1)::bigint ELSE 0 END AS used_bytes,
  (previous -> product_code ->> 0)::bigint AS previous_queries,
  (previous -> product_code ->> 1)::bigint AS previous_used_bytes,
  reported_at, observed_at
FROM (
  SELECT *, lag(figures, 1, '{}'::jsonb) OVER (PARTITION BY account, day, username ORDER BY reported_at) AS previous
  FROM (
    SELECT account, day, username, reported_at, min(observed_at) AS observed_at,
      coalesce(jsonb_object_agg(product_code, jsonb_build_array(queries, used_bytes, allocation)) FILTER (WHERE product_code IS NOT NULL), '{}') AS figures
    FROM threatweir.usage_snapshots WHERE period = 'day'
    GROUP BY account, day, username, reported_at HAVING count(*) = max(snapshot_rows)
  ) AS snapshots
) AS series, jsonb_object_keys(figures || previous) AS product_code
WHERE figures -> product_code IS DISTINCT FROM previous -> product_code;

CREATE TABLE threatweir.account_changes (
  event_id text COLLATE "C" PRIMARY KEY,
  schema_version bigint NOT NULL,
  observed_at timestamptz NOT NULL,
  raw_ref text NOT NULL,
  account text NOT NULL,
  type text NOT NULL,
  key text NOT NULL,
  reported_at timestamptz NOT NULL,
  data jsonb,
  ingested_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON threatweir.account_changes (type, account, key, reported_at);

CREATE VIEW threatweir.account_state AS
SELECT * FROM (
  SELECT DISTINCT ON (type, account, key) account, type, key, data, reported_at
  FROM threatweir.account_changes ORDER BY type DESC, account DESC, key DESC, reported_at DESC
) AS latest
WHERE data IS NOT NULL;

CREATE VIEW threatweir.account_company AS
SELECT account, entry.*, reported_at
FROM threatweir.account_state, jsonb_to_record(data) AS entry (name text, user_count bigint)
WHERE type = 'company';

CREATE VIEW threatweir.account_users AS
SELECT account, entry.*, reported_at
FROM threatweir.account_state, jsonb_to_record(data) AS entry (
  username text, email_addresses jsonb, description text, enabled boolean, created_at timestamptz, updated_at timestamptz)
WHERE type = 'users';

CREATE VIEW threatweir.account_licences AS
SELECT account, entry.*, reported_at
FROM threatweir.account_state AS state, jsonb_to_record(data) AS entry (
  strain text, id bigint, type text, products jsonb, limit_type text, is_unlimited boolean, "limit" bigint, available_limit bigint,
  start_date date, end_date date, created_at timestamptz, updated_at timestamptz)
WHERE state.type = 'licences';

CREATE VIEW threatweir.account_limits AS
SELECT account, entry.*, reported_at
FROM threatweir.account_state, jsonb_to_record(data) AS entry (
  id bigint, strain text, license_id bigint, is_unlimited boolean, "limit" bigint, usernames jsonb,
  created_at timestamptz, updated_at timestamptz)
WHERE type = 'limits';

CREATE VIEW threatweir.account_alerts AS
SELECT account, entry.*, reported_at
FROM threatweir.account_state, jsonb_to_record(data) AS entry (product_id text, emails jsonb, thresholds jsonb, enabled boolean)
WHERE type = 'alerts';

CREATE VIEW threatweir.usage_quotas AS
SELECT account, type = 'company_quotas' AS company, key, entry.*, reported_at
FROM threatweir.account_state, jsonb_to_record(data) AS entry (
  products jsonb, users jsonb, limit_type text, "limit" bigint, limit_size jsonb, limit_exceeded boolean, start_date date,
  end_date date, free_flex jsonb, limit_size_per_file jsonb, entitlements jsonb, allocation jsonb)
WHERE type IN ('quotas', 'company_quotas');

CREATE VIEW threatweir.usage_date_ranges AS
SELECT account, type = 'company_date_ranges' AS company, entry.*, reported_at
FROM threatweir.account_state, jsonb_to_record(data) AS entry (start_date date, end_date date, products jsonb, count bigint, used_bytes bigint)
WHERE type IN ('date_ranges', 'company_date_ranges');

CREATE VIEW threatweir.usage_rule_sets AS
SELECT account, entry.*, reported_at
FROM threatweir.account_state, jsonb_to_record(data) AS entry (product text, number_of_active_rulesets bigint)
WHERE type = 'rule_sets';

CREATE TABLE threatweir.billing_statements (
  event_id text COLLATE "C" PRIMARY KEY,
  schema_version bigint NOT NULL,
  observed_at timestamptz NOT NULL,
  raw_ref text NOT NULL,
  account text NOT NULL,
  month text COLLATE "C" NOT NULL,
  number text COLLATE "C" NOT NULL,
  month_statements bigint NOT NULL,
  closed_at timestamptz NOT NULL,
  customer text NOT NULL,
  currency text,
  total text,
  lines jsonb NOT NULL,
  products jsonb NOT NULL,
  notes jsonb NOT NULL,
  rates jsonb,
  basis jsonb NOT NULL,
  ingested_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON threatweir.billing_statements (account, month);
