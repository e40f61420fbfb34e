-- What the committer last saw of each Iceberg table. The tables themselves are wholly in the object store.
CREATE TABLE threatweir.lake_tables (
  scope text NOT NULL,
  kind text NOT NULL,
  version bigint,
  files bigint,
  bytes bigint,
  rows bigint,
  committed_at timestamptz,
  surveyed_at timestamptz,
  settings text,
  cleaned_version bigint,
  glue_version bigint,
  glue_error text,
  error text,
  PRIMARY KEY (scope, kind)
);

-- The dates that the committer has yet to append, to merge, or to delete files of.
CREATE TABLE threatweir.lake_dates (
  scope text NOT NULL,
  kind text NOT NULL,
  day text COLLATE "C" NOT NULL,
  change uuid NOT NULL DEFAULT gen_random_uuid(),
  changed_at timestamptz,
  waiting_since timestamptz,
  due_at timestamptz NOT NULL DEFAULT '-infinity',
  error text,
  PRIMARY KEY (scope, kind, day)
);

-- Postgres lacks some events of each of these kinds from before this time, because of retention.
CREATE TABLE threatweir.retention_cuts (
  kind text PRIMARY KEY,
  cut_before timestamptz NOT NULL
);
