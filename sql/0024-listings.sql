-- What operators and other feeds list, and the indexes for domains and addresses.

CREATE TABLE threatweir.listings (
  event_id text COLLATE "C" PRIMARY KEY,
  schema_version bigint NOT NULL,
  observed_at timestamptz NOT NULL,
  raw_ref text NOT NULL,
  source text NOT NULL,
  entry text NOT NULL,
  action text NOT NULL,
  type text NOT NULL,
  value text NOT NULL,
  sha256 text COLLATE "C",
  md5 text COLLATE "C",
  host text,
  verdict text,
  families jsonb NOT NULL,
  actors jsonb NOT NULL,
  tlp text,
  is_private boolean NOT NULL,
  is_relayed boolean NOT NULL,
  first_seen timestamptz,
  last_seen timestamptz,
  listed_at timestamptz NOT NULL,
  expires_at timestamptz,
  author text,
  reason text,
  ingested_at timestamptz NOT NULL DEFAULT now()
);
-- A URL may be too long for a B-tree. The B-tree has no predicate, or else Postgres, while it has no statistics, would read all of
-- it for each hash that it looks up in another column.
CREATE INDEX ON threatweir.listings USING hash (value) WHERE type = 'url' AND action IN ('add', 'remove');
CREATE INDEX ON threatweir.listings ((CASE WHEN type <> 'url' THEN value END COLLATE "C"));
CREATE INDEX ON threatweir.listings USING hash (value) WHERE action IN ('allow', 'disallow');
CREATE INDEX ON threatweir.listings (action) WHERE action LIKE 'allow';
CREATE INDEX ON threatweir.listings USING brin (observed_at) WITH (autosummarize = on);
CREATE INDEX ON threatweir.listings (sha256) WHERE sha256 IS NOT NULL;
CREATE INDEX ON threatweir.listings (md5) WHERE md5 IS NOT NULL;
CREATE INDEX ON threatweir.listings (host) WHERE host IS NOT NULL;
-- This gives a long list in parts, with each value's listings in one part.
CREATE INDEX ON threatweir.listings (source, entry, hashtextextended(value, 0));
CREATE INDEX ON threatweir.retired_sightings USING hash (subject) WHERE type IN ('domain', 'ip');

-- What there has ever been a sighting of, among the things that many databases have none of: `domain`, `ip`, and `loose` for a
-- file without a SHA-1. A trigger fills it, so that a search for those can be skipped.
CREATE TABLE threatweir.sighted (what text PRIMARY KEY);

-- Each network of more than one address that has been listed or allowed. A trigger fills it.
CREATE TABLE threatweir.networks (value text COLLATE "C" PRIMARY KEY, network inet NOT NULL);
CREATE INDEX ON threatweir.networks USING gist (network inet_ops);

-- These find the indicators within a domain or a network.
CREATE INDEX ON threatweir.indicator_store ((reverse(value) COLLATE "C")) WHERE type = 'domain';
CREATE INDEX ON threatweir.indicator_store ((CASE type WHEN 'ip' THEN value::inet END)) WHERE type = 'ip';

CALL threatweir.fence('listings', 'sighted', 'networks');

CREATE OR REPLACE VIEW threatweir.allow_list AS
SELECT type, value, author, reason, decided_at, expires_at FROM threatweir.allow_decisions AS decision
WHERE action = 'add' AND coalesce(expires_at > now(), true) AND NOT EXISTS (
  SELECT 1 FROM threatweir.allow_decisions AS later
  WHERE later.value = decision.value
    AND (later.decided_at, later.event_id) > (decision.decided_at, decision.event_id))
UNION ALL
SELECT CASE WHEN type <> 'file' THEN type WHEN value = md5 THEN 'md5' WHEN value = sha256 THEN 'sha256' ELSE 'sha1' END,
  value, source, reason, listed_at, expires_at
FROM threatweir.listings AS listing
WHERE action = 'allow' AND coalesce(expires_at > now(), true) AND NOT EXISTS (
  SELECT 1 FROM threatweir.listings AS later
  WHERE later.value = listing.value AND action IN ('allow', 'disallow') AND later.source || ' ' || later.entry = listing.source || ' ' || listing.entry
    AND (later.listed_at, later.event_id) > (listing.listed_at, listing.event_id));

-- Blocklists cut out what is allowed within an indicator. In the order of this key, those values follow the indicator's own.
CREATE FUNCTION threatweir.nesting_key(type text, value text) RETURNS text LANGUAGE sql IMMUTABLE AS $$
  SELECT CASE type WHEN 'domain' THEN 'd' || reverse(value) WHEN 'ip' THEN 'i' || encode(substr(inet_send(value::inet), 4), 'hex')
    WHEN 'url' THEN 'u' || left(lower(regexp_replace(value, '^[^/]*//([^/]*@)?|#.*', '', 'g')), 300) END $$;
CREATE INDEX ON threatweir.allow_decisions ((threatweir.nesting_key(type, value) COLLATE "C"));
CREATE INDEX ON threatweir.listings ((threatweir.nesting_key(type, value) COLLATE "C")) WHERE action = 'allow' AND type <> 'file';

-- A random value for each type, which changes whenever the writer takes subjects or allowances of that type from its queue.
ALTER TABLE threatweir.indicator_state ADD type_stamps jsonb NOT NULL DEFAULT '{}';

-- The markings that sources have given: to a MISP event's member, and the least strict of the indicators that first named a family.
ALTER TABLE threatweir.misp_members ADD tlp text;
CREATE INDEX ON threatweir.misp_members (event, tlp, ends) WHERE tlp IS NOT NULL;
ALTER TABLE threatweir.stix_shared ADD tlp text;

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
    WHERE type IN ('md5', 'sha1', 'sha256')
      AND (value = ANY (other_hashes) OR value = file.sha1 OR value = file.sha256 OR value = file.md5));
