-- The store of indicators. src/views/schema.ts adds the views, functions and triggers that follow from the kinds' declarations.

-- A list of names is one text, with chr(31) between them. `sources` is null once every sighting of the subject has been deleted.
CREATE TYPE threatweir.facts AS (
  verdict text, sha256 text, md5 text, size bigint, sources text, families text, actors text, cves text, threat_names text,
  first_seen timestamptz, last_seen timestamptz, listed_at timestamptz, updated_at timestamptz, was_bad boolean,
  expires_at timestamptz, relayed_until timestamptz, tlp text, is_marked boolean
);
CREATE TYPE threatweir.assessment AS (value text, facts threatweir.facts, allowed text, has_private boolean, is_indicator boolean);

-- A row for each indicator, which is never deleted. src/intel/store/writer.ts keeps it up to date.
CREATE TABLE threatweir.indicator_store (
  id uuid NOT NULL,
  -- The number of its last change. Numbers follow the time in Unix milliseconds, and rise in the order of commits.
  seq bigint NOT NULL,
  changed_at timestamptz NOT NULL DEFAULT now(),
  -- STIX's `created`.
  created timestamptz,
  -- These six describe its latest version in TAXII, MISP and the exports with a cursor. It has one from when it is first active.
  -- `added` is the number of the change that made the version. The numbers after it are kept free for its links to families and actors.
  added bigint,
  modified timestamptz,
  shown_until timestamptz,
  is_ended boolean NOT NULL DEFAULT false,
  shows_private boolean NOT NULL DEFAULT false,
  tlp text,
  type text,
  value text,
  -- What the public sources say, and what all of them say. The second is null unless a private one has seen the subject.
  facts threatweir.facts,
  private_facts threatweir.facts,
  -- The verdicts, families, CVEs and actors of its earlier versions, which show whether it has left a filter. An actor begins with chr(31).
  earlier_names text[]
);

-- One row, whose lock makes the writers take turns. The settings are those of the process that started last.
CREATE TABLE threatweir.indicator_state (
  is_single boolean PRIMARY KEY DEFAULT true CHECK (is_single),
  last_seq bigint NOT NULL,
  -- An earlier release dropped withdrawals up to this number.
  oldest_cursor bigint NOT NULL,
  has_settings boolean NOT NULL,
  active_for double precision NOT NULL,
  tlp text NOT NULL,
  publish_private boolean NOT NULL,
  -- Every indicator has been given a new version for the restores that ended by this time.
  restored_at timestamptz NOT NULL DEFAULT now(),
  -- When the writer last ran. If that lies ahead, the database's clock has gone back.
  written_at timestamptz NOT NULL DEFAULT now()
);
INSERT INTO threatweir.indicator_state
SELECT true, last_added, pruned_added, settings IS NOT NULL, coalesce((settings::json ->> 'active_for')::float8, 90 * 86400),
  coalesce(settings::json ->> 'tlp', 'AMBER'), coalesce((settings::json ->> 'publish_private')::boolean, false)
FROM threatweir.feed_state;

-- The subjects that the writer has yet to look at. A row holds many, so that it costs the sink next to nothing.
CREATE TABLE threatweir.indicator_queue (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  due_at timestamptz NOT NULL DEFAULT now(),
  queued_at timestamptz NOT NULL DEFAULT now(),
  -- With `sighting` these are indicators. With `related` they are any values, and the indicators that they stand for count as
  -- changed even if their facts are not, so that findings are looked for. With `restore` each gets a new version.
  cause text NOT NULL,
  type text NOT NULL,
  subjects text[] NOT NULL
);
ALTER TABLE threatweir.indicator_queue ALTER subjects SET STORAGE EXTERNAL;
CREATE INDEX ON threatweir.indicator_queue (due_at, id);

-- Where the objects that many indicators refer to stand in each TAXII collection: a family, an actor after chr(31), or with an
-- empty name the marking.
CREATE TABLE threatweir.stix_shared (
  type text,
  digest uuid,
  name text NOT NULL,
  added bigint NOT NULL,
  modified timestamptz NOT NULL,
  -- Only private facts have named it.
  is_private boolean NOT NULL,
  PRIMARY KEY (type, digest)
);

-- The sightings of the events that retention has deleted.
CREATE TABLE threatweir.retired_sightings (
  first_seen timestamptz,
  last_seen timestamptz,
  said_at timestamptz,
  observed_at timestamptz NOT NULL,
  expires_at timestamptz,
  size bigint,
  is_private boolean NOT NULL,
  is_relayed boolean NOT NULL,
  event_id text COLLATE "C" NOT NULL,
  type text NOT NULL,
  subject text COLLATE "C" NOT NULL,
  source text NOT NULL,
  role text NOT NULL,
  reporter text,
  origin text,
  private_origin text,
  verdict text NOT NULL,
  threat_name text,
  names text,
  actors text,
  cves text,
  sha256 text COLLATE "C",
  md5 text COLLATE "C",
  host text,
  tlp text,
  reference text,
  raw_ref text,
  -- An index on both columns would seem to serve a condition on the type, and be read whole for that.
  key uuid GENERATED ALWAYS AS (md5(event_id || type)::uuid) STORED PRIMARY KEY
);
-- A hash index is half the size of a B-tree, but is slow for a value that has many rows, as a Worker's common file has.
CREATE INDEX ON threatweir.retired_sightings USING hash (subject) WHERE type = 'file' AND NOT is_private;
CREATE INDEX ON threatweir.retired_sightings USING hash (sha256) WHERE NOT is_private;
CREATE INDEX ON threatweir.retired_sightings USING hash (md5) WHERE NOT is_private;
CREATE INDEX ON threatweir.retired_sightings (subject) WHERE type = 'file' AND is_private;
CREATE INDEX ON threatweir.retired_sightings (subject) WHERE type = 'file' AND is_private AND verdict IN ('malicious', 'suspicious');
CREATE INDEX ON threatweir.retired_sightings (sha256) WHERE is_private AND sha256 IS NOT NULL;
CREATE INDEX ON threatweir.retired_sightings (md5) WHERE is_private AND md5 IS NOT NULL;
CREATE INDEX ON threatweir.retired_sightings USING hash (subject COLLATE "default") WHERE type = 'url';
CREATE INDEX ON threatweir.worker_file_snapshots (coalesce(sha256, md5)) WHERE sha1 IS NULL;

-- Earlier releases kept no sightings of what they deleted. A replay of the archive brings those back.
ALTER TABLE threatweir.retention_cuts ADD lost_before timestamptz, ADD is_replay_asked boolean NOT NULL DEFAULT false;
UPDATE threatweir.retention_cuts SET lost_before = cut_before;

-- The number up to which findings have been looked for.
CREATE TABLE threatweir.finding_state (seq bigint PRIMARY KEY);
INSERT INTO threatweir.finding_state VALUES (0);

CALL threatweir.fence('indicator_store', 'indicator_state', 'indicator_queue', 'stix_shared', 'retired_sightings', 'finding_state');

-- The feed's indicators keep their numbers and times. One whose links have no free numbers after it moves to the end.
-- Their actors are left out, as the feed left them out. So the writer gives each one that has any a new version, with its links.
CREATE FUNCTION threatweir.joined(jsonb) RETURNS text LANGUAGE sql IMMUTABLE
AS $$ SELECT CASE WHEN jsonb_array_length($1) < 2 THEN $1 ->> 0 ELSE array_to_string(ARRAY(SELECT jsonb_array_elements_text($1)), chr(31)) END $$;
INSERT INTO threatweir.indicator_store (id, seq, created, added, modified, shown_until, is_ended, shows_private, tlp, type, value, facts, private_facts)
SELECT right(id, 36)::uuid, number, created, number, modified, active_until, active_until <= now(), is_private, tlp, collection, coalesce(url, sha1, sha256, md5),
  CASE WHEN NOT is_private THEN facts END, CASE WHEN is_private THEN facts END
FROM (
  SELECT *, CASE WHEN has_room THEN added
    ELSE (SELECT last_seq + 1000 FROM threatweir.indicator_state) + sum(1 + links) FILTER (WHERE NOT has_room) OVER (ORDER BY added) - links END AS number
  FROM (
    SELECT id, collection, added, created, modified, data ->> 'tlp' AS tlp, url, sha1, sha256, md5, active_until, links,
      coalesce(lead(added) OVER (PARTITION BY collection ORDER BY added) > added + links, true) AS has_room,
      sources ? 'workers' OR (verdict = 'unknown' AND sources = '[]') AS is_private,
      ROW(verdict, sha256, md5, size, threatweir.joined(sources), threatweir.joined(families), NULL, threatweir.joined(cves),
        threatweir.joined(threat_names), first_seen, last_seen, NULL, modified, true, NULL, NULL, NULL, NULL)::threatweir.facts AS facts
    FROM threatweir.feed_objects,
      jsonb_to_record(coalesce(data -> 'facts', '{}')) AS old (verdict text, url text, sha1 text, sha256 text, md5 text, size bigint, sources jsonb,
        families jsonb, cves jsonb, threat_names jsonb, first_seen timestamptz, last_seen timestamptz, active_until timestamptz),
      coalesce(CASE WHEN active_until > now() THEN jsonb_array_length(families) END, 0) AS links
    WHERE id NOT LIKE 'relationship--%'
  ) AS placed WHERE id LIKE 'indicator--%'
) AS numbered;
DROP FUNCTION threatweir.joined;
UPDATE threatweir.indicator_state SET last_seq = greatest(last_seq, (
  SELECT max(added + coalesce(cardinality(string_to_array((coalesce(private_facts, facts)).families, chr(31))), 0)) FROM threatweir.indicator_store));

INSERT INTO threatweir.stix_shared
SELECT collection, md5(name)::uuid, name, added, modified, name <> '' AND (SELECT publish_private OR NOT has_settings FROM threatweir.indicator_state)
FROM threatweir.feed_objects, coalesce(data ->> 'name', '') AS name WHERE id LIKE 'ma%';

ALTER TABLE threatweir.indicator_store ADD PRIMARY KEY (id);

-- What a destination holds, and the indicators that have a `created`, get a row that the writer fills in.
INSERT INTO threatweir.indicator_store (id, seq, type, value)
SELECT DISTINCT ON (id) id, 0, CASE WHEN subject ~ '^([0-9a-f]{32}|[0-9a-f]{40}|[0-9a-f]{64})$' THEN 'file' ELSE 'url' END, subject
FROM threatweir.deliveries WHERE type <> 'finding' ON CONFLICT DO NOTHING;
WITH moved AS (DELETE FROM threatweir.stix_created WHERE id LIKE 'indicator--%' RETURNING id, created)
INSERT INTO threatweir.indicator_store AS stored (id, seq, created) SELECT right(id, 36)::uuid, 0, created FROM moved
ON CONFLICT (id) DO UPDATE SET created = coalesce(stored.created, excluded.created);

-- `stix_created` is left with the families and links that release 0.1.0 gave a `created` of their own.
INSERT INTO threatweir.stix_created
SELECT id, min(created) FROM threatweir.feed_objects WHERE id NOT LIKE 'indicator--%' AND created <> '2022-10-01T00:00:00Z' GROUP BY id
ON CONFLICT (id) DO UPDATE SET created = excluded.created;

CREATE INDEX ON threatweir.indicator_store (seq);
CREATE INDEX ON threatweir.indicator_store (type, added) WHERE added IS NOT NULL;
CREATE INDEX ON threatweir.indicator_store (((coalesce(private_facts, facts)).last_seen));
CREATE INDEX ON threatweir.indicator_store (seq) WHERE coalesce((coalesce(private_facts, facts)).verdict, '') NOT IN ('malicious', 'suspicious');

-- A destination follows the store's numbers, and is known by its address.
ALTER TABLE threatweir.destinations DROP follows, DROP CONSTRAINT destinations_scope_name_key, ADD UNIQUE (scope, name, address),
  ADD seq bigint NOT NULL DEFAULT 0,
  -- While its ledger is being compared with the store, the last id that has been looked at. A full comparison looks at each
  -- indicator, and any other only at those that the ledger does not have under their present number.
  ADD compared_id uuid,
  ADD compares_all boolean NOT NULL DEFAULT false,
  -- When the last comparison began, by our own clock. It is null if the next one is due.
  ADD compared_at timestamptz,
  -- The receiver may hold indicators that `deliveries` does not have. This lasts until a full comparison has ended.
  ADD may_hold_more boolean NOT NULL DEFAULT false,
  -- When the oldest change that has been recorded and not yet accepted was made.
  ADD waiting_since timestamptz;
UPDATE threatweir.destinations SET compares_all = true,
  may_hold_more = EXISTS (SELECT FROM threatweir.destination_queue WHERE destination = destinations.id AND may_be_held);
ALTER TABLE threatweir.destinations DROP syncs_asked, DROP syncs_done;
ALTER TABLE threatweir.destinations RENAME synced_at TO restored_at;
-- The indicator's number when it was last looked at.
ALTER TABLE threatweir.deliveries ADD seq bigint;

-- MISP's events now keep their timestamps, which have taken in every expiry up to the Unix second `expired_at`. A member's timestamp
-- is null until it next changes.
ALTER TABLE threatweir.misp_state ADD expired_at bigint NOT NULL DEFAULT floor(date_part('epoch', now()));
ALTER TABLE threatweir.misp_members ADD changed bigint;
UPDATE threatweir.misp_events SET changed = greatest(changed, (
  SELECT max(ends) FROM threatweir.misp_members WHERE event = misp_events.id AND ends <= date_part('epoch', now())));

-- Two spellings of a URL have the same `canonical`. Keys are now in lower case, so all are made again.
ALTER TABLE threatweir.url_keys ADD canonical uuid;
UPDATE threatweir.url_keys SET url_key = NULL;

-- A Worker's later verdict supersedes its earlier ones, so the files of a key that joins or leaves a task are looked at again.
CREATE FUNCTION threatweir.touch_by_task_alias() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
  INSERT INTO threatweir.indicator_queue (cause, type, subjects)
  SELECT 'related', 'file', array_agg(coalesce(sha1, sha256, md5)) FROM threatweir.worker_file_snapshots
  WHERE task_key = coalesce(NEW.alias_key, OLD.alias_key) AND coalesce(sha1, sha256, md5) IS NOT NULL HAVING count(*) > 0;
  RETURN NULL;
END $$;
CREATE TRIGGER touch_indicators AFTER INSERT OR UPDATE OR DELETE ON threatweir.task_aliases
FOR EACH ROW EXECUTE FUNCTION threatweir.touch_by_task_alias();

-- These come last, because they keep readers out of the events' tables until the commit.
DROP VIEW threatweir.file_sightings, threatweir.url_sightings;
DROP FUNCTION threatweir.queue_for_feed, threatweir.queue_decision, threatweir.queue_for_destinations, threatweir.run_statement CASCADE;
DROP PROCEDURE threatweir.on_insert;
DROP TABLE threatweir.feed_objects, threatweir.feed_queue, threatweir.feed_state, threatweir.finding_queue, threatweir.destination_queue,
  threatweir.catch_ups;
DROP INDEX threatweir.detections_last_seen_on_idx, threatweir.url_file_snapshots_greatest_idx, threatweir.url_reports_coalesce_idx,
  threatweir.worker_file_snapshots_coalesce_idx;
