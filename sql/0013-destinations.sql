-- The receivers that indicators and findings are pushed to. src/destinations/ is the one writer of these three tables.
CREATE TABLE threatweir.destinations (
  id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  scope text NOT NULL,
  name text NOT NULL,
  -- Where the receiver is, and what it is to hold, by the config of the process that started last.
  address text,
  settings text,
  -- It is part of every digest, so raising it sends everything again.
  generation integer NOT NULL DEFAULT 0,
  -- Whether changes are queued for it.
  follows boolean NOT NULL DEFAULT false,
  -- Every indicator is to be queued while `syncs_asked` is above `syncs_done`.
  syncs_asked integer NOT NULL DEFAULT 0,
  syncs_done integer NOT NULL DEFAULT 0,
  synced_at timestamptz,
  finding_cursor bigint NOT NULL DEFAULT 0,
  -- In Unix milliseconds. It rises with every turn and every batch, so a writer that has been overtaken is refused.
  version bigint NOT NULL DEFAULT 0,
  -- The deliveries that are recorded, and that the receiver has yet to answer.
  sending uuid[] NOT NULL DEFAULT '{}',
  delivered bigint NOT NULL DEFAULT 0,
  moved_at timestamptz NOT NULL DEFAULT now(),
  -- The receiver has asked for nothing to be sent before this time.
  paused_until timestamptz,
  error text,
  error_at timestamptz,
  UNIQUE (scope, name)
);
ALTER TABLE threatweir.destinations ALTER sending SET STORAGE EXTERNAL;

-- The hashes and URLs that a destination has yet to look at. The first `remaining` of `subjects` are left.
CREATE TABLE threatweir.destination_queue (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  destination integer NOT NULL,
  -- It is null in the rows of a sync, which wait until there are no changes.
  due_at timestamptz,
  queued_at timestamptz NOT NULL DEFAULT now(),
  subjects text[] NOT NULL,
  remaining integer NOT NULL,
  -- The database was restored, so the receiver may hold these although `deliveries` does not say so.
  may_be_held boolean NOT NULL DEFAULT false
);
ALTER TABLE threatweir.destination_queue ALTER subjects SET STORAGE EXTERNAL;
CREATE INDEX ON threatweir.destination_queue (destination, due_at, id);

CREATE FUNCTION threatweir.queue_for_destinations() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO threatweir.destination_queue (destination, due_at, subjects, remaining)
  SELECT destinations.id, due_at, subjects, cardinality(subjects) FROM threatweir.destinations, added WHERE follows ORDER BY added.id;
  RETURN NULL;
END $$;
CREATE TRIGGER queue_for_destinations AFTER INSERT ON threatweir.feed_queue REFERENCING NEW TABLE AS added
FOR EACH STATEMENT EXECUTE FUNCTION threatweir.queue_for_destinations();

-- The indicators that each receiver holds, and the withdrawals and findings that it has yet to accept.
CREATE TABLE threatweir.deliveries (
  destination integer NOT NULL,
  id uuid NOT NULL,
  -- `indicator`, `withdrawal` or `finding`.
  type text NOT NULL,
  -- A hash, a URL, or a finding's cursor.
  subject text NOT NULL,
  digest uuid,
  version bigint NOT NULL,
  -- When the indicator expires, or is to be refreshed.
  due_at timestamptz,
  -- Set until the receiver has answered for good.
  retry_at timestamptz,
  attempts integer NOT NULL DEFAULT 0,
  -- The statistics do not know a new destination. With it first, Postgres would read all its rows to find a few ids.
  PRIMARY KEY (id, destination)
);
CREATE INDEX ON threatweir.deliveries (destination, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX ON threatweir.deliveries (destination, retry_at) WHERE retry_at IS NOT NULL;
