-- Events. Each table has the columns of its record kind in src/records. Keys and hashes use the "C" collation,
-- which compares bytes and so keeps their indexes cheap.

CREATE TABLE threatweir.detections (
  event_id text COLLATE "C" PRIMARY KEY,
  schema_version bigint NOT NULL,
  observed_at timestamptz NOT NULL,
  raw_ref text NOT NULL,
  feed text NOT NULL,
  feed_name text,
  categories jsonb NOT NULL,
  family_name text,
  sha1 text COLLATE "C" NOT NULL,
  sha256 text COLLATE "C",
  md5 text COLLATE "C",
  container_hash text COLLATE "C",
  record_on timestamptz NOT NULL,
  first_seen_on timestamptz,
  last_seen_on timestamptz,
  priority bigint,
  sample_available boolean,
  sample_size bigint,
  sample_type text,
  tags jsonb NOT NULL,
  extra jsonb,
  ingested_at timestamptz NOT NULL DEFAULT now()
);
-- Exports page along sha1. The other two are only looked up, and a hash index is a third of the size and cheaper to keep.
CREATE INDEX ON threatweir.detections (sha1);
CREATE INDEX ON threatweir.detections USING hash (sha256);
CREATE INDEX ON threatweir.detections USING hash (md5);
CREATE INDEX ON threatweir.detections (record_on);

CREATE TABLE threatweir.gaps (
  event_id text COLLATE "C" PRIMARY KEY,
  schema_version bigint NOT NULL,
  observed_at timestamptz NOT NULL,
  raw_ref text NOT NULL,
  source text NOT NULL,
  stream text NOT NULL,
  reason text NOT NULL,
  from_time timestamptz,
  to_time timestamptz,
  subject text,
  detail text NOT NULL,
  ingested_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE threatweir.dead_letters (
  event_id text COLLATE "C" PRIMARY KEY,
  schema_version bigint NOT NULL,
  observed_at timestamptz NOT NULL,
  raw_ref text NOT NULL,
  source text NOT NULL,
  stream text NOT NULL,
  reason text NOT NULL,
  payload text NOT NULL,
  fingerprint text NOT NULL,
  ingested_at timestamptz NOT NULL DEFAULT now()
);

-- Each stream's checkpoint, its lease, and how its last poll went.
CREATE TABLE threatweir.streams (
  source text,
  stream text,
  cursor json,
  -- The time up to which the stream has been read.
  position timestamptz,
  records bigint NOT NULL DEFAULT 0,
  -- Rises with every new holder of the lease. A write that names an older number is refused.
  fence bigint NOT NULL DEFAULT 0,
  leased_until timestamptz,
  -- The tick of the schedule that was last served, so that replicas do not each serve it.
  tick text,
  succeeded_at timestamptz,
  error text,
  PRIMARY KEY (source, stream)
);

-- When each rate-limited group of endpoints may next be called. Unlogged: it matters only for seconds.
CREATE UNLOGGED TABLE threatweir.rate_limits (
  name text PRIMARY KEY,
  free_at timestamptz NOT NULL
);

-- The lake's manifest. A file is recorded before it is uploaded, and `rows` is null until the upload is settled.
CREATE TABLE threatweir.lake_files (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  key text COLLATE "C" NOT NULL UNIQUE,
  rows integer
);

-- Which file holds, or is about to hold, each event.
CREATE TABLE threatweir.lake_claims (
  event_id text COLLATE "C" PRIMARY KEY,
  file bigint NOT NULL
);
CREATE INDEX ON threatweir.lake_claims (file);

-- The folders whose claims are complete. Any other has its claims rebuilt from its files before it is written to.
CREATE TABLE threatweir.lake_folders (
  folder text COLLATE "C" PRIMARY KEY
);

-- The embedded topics. They stay empty when Kafka is configured.
CREATE TABLE threatweir.topic_groups (
  topic text,
  consumer_group text,
  PRIMARY KEY (topic, consumer_group)
);

CREATE TABLE threatweir.topic_batches (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  -- A gzipped JSON array of {key, value}.
  messages bytea NOT NULL
);
ALTER TABLE threatweir.topic_batches ALTER messages SET STORAGE EXTERNAL;

CREATE TABLE threatweir.topic_unread (
  batch bigint,
  consumer_group text,
  topic text NOT NULL,
  size integer NOT NULL,
  PRIMARY KEY (consumer_group, batch)
);
CREATE INDEX ON threatweir.topic_unread (batch);
