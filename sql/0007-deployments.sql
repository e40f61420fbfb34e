-- What the database knows of each deployment that uses it. docs/recovery.md explains the checks that these tables serve.
CREATE TABLE threatweir.deployments (
  id text PRIMARY KEY,
  -- Leads the names of the deployment's streams, lake files and claims. It is empty for the first deployment.
  scope text NOT NULL UNIQUE,
  -- A digest of the cloud account, and the place where the archive was last seen.
  account text NOT NULL,
  archive text NOT NULL,
  registered_at timestamptz NOT NULL DEFAULT now(),
  -- The last serial number that was handed out, and the last that is known to be in the object store.
  last_serial bigint NOT NULL,
  stored_serial bigint NOT NULL,
  -- The rolling audit has checked what was archived before audited_until. Its repeated check has come to rechecked_until.
  audited_until timestamptz,
  rechecked_until timestamptz,
  recheck_after timestamptz,
  -- `threatweir audit` has found differences in what was archived up to this time, and nothing has dealt with them yet.
  differs_until timestamptz,
  -- When a health check last made sure that the database takes writes.
  probed_at timestamptz
);

-- How far each sink has read each kind's topic. `label` tells a topic from an earlier one of the same name.
CREATE TABLE threatweir.sink_positions (
  scope text,
  sink text,
  kind text,
  label text NOT NULL,
  -- The next offset of each partition.
  offsets jsonb NOT NULL,
  moved_at timestamptz,
  PRIMARY KEY (scope, sink, kind)
);

-- Each time that the backends disagreed, so that the archive had to be replayed.
CREATE TABLE threatweir.replays (
  id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
  scope text NOT NULL,
  reason text NOT NULL,
  restore_cursors boolean NOT NULL,
  requested_at timestamptz NOT NULL DEFAULT now(),
  finished_at timestamptz
);

-- The raw objects that were written and are not yet audited, so that one which is deleted meanwhile is missed.
CREATE TABLE threatweir.unaudited_objects (
  scope text,
  key text COLLATE "C",
  archived_at timestamptz NOT NULL,
  PRIMARY KEY (scope, key)
);
CREATE INDEX ON threatweir.unaudited_objects (scope, archived_at);

-- Keeps replicas from doing the same background work at once.
CREATE TABLE threatweir.work_leases (
  scope text,
  work text,
  holder uuid NOT NULL,
  leased_until timestamptz NOT NULL,
  PRIMARY KEY (scope, work)
);

-- The work on a backend that a running process is retrying.
CREATE TABLE threatweir.backend_errors (
  scope text,
  work text,
  error text NOT NULL,
  seen_at timestamptz NOT NULL,
  PRIMARY KEY (scope, work)
);

-- When a stream's position or its count of records last changed.
ALTER TABLE threatweir.streams ADD moved_at timestamptz DEFAULT now();

-- Orders a stream's cursors, here and in the archive, whatever the clocks of their writers said.
ALTER TABLE threatweir.streams ADD sequence bigint NOT NULL DEFAULT 0;

-- For the embedded topics.
ALTER TABLE threatweir.topic_groups ADD label text NOT NULL DEFAULT '';
ALTER TABLE threatweir.topic_unread ADD published_at timestamptz NOT NULL DEFAULT now();

-- Lets an audit find the rows of a slice of time. These indexes are tiny, and cost an insert next to nothing.
DO $$
DECLARE name text;
BEGIN
  FOR name IN SELECT table_name FROM information_schema.tables JOIN information_schema.columns USING (table_schema, table_name)
    WHERE table_schema = 'threatweir' AND table_type = 'BASE TABLE' AND column_name = 'raw_ref'
  LOOP
    EXECUTE format('CREATE INDEX ON threatweir.%I USING brin (observed_at) WITH (autosummarize = on)', name);
  END LOOP;
END $$;

-- Under a publication, Postgres refuses to update a table that has no primary key. This table has one row.
ALTER TABLE threatweir.feed_state ADD id boolean PRIMARY KEY DEFAULT true;
