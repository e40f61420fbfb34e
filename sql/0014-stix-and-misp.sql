-- The `created` of STIX objects that have left, and that `feed_objects` does not hold. See src/intel/stix-created.ts.
CREATE TABLE threatweir.stix_created (
  id text COLLATE "C" PRIMARY KEY,
  created timestamptz NOT NULL
);

-- A family had a `created` of its own in each collection.
UPDATE threatweir.feed_objects AS later SET created = first.created
FROM threatweir.feed_objects AS first
WHERE later.id >= 'malware--' AND later.id < 'malware-.' AND first.id = later.id AND first.created < later.created;

-- Without settings, the feed's writer adds the definition of the marking, and removes what is left of private findings.
UPDATE threatweir.feed_state SET settings = NULL;

-- The MISP feed's events, and the event that each indicator of `feed_objects` is in. They are filled once the feed is asked for.
CREATE TABLE threatweir.misp_events (
  id uuid PRIMARY KEY,
  day text NOT NULL,
  title text NOT NULL,
  -- In Unix seconds, as is `ends`.
  changed bigint NOT NULL
);
CREATE TABLE threatweir.misp_members (
  id text COLLATE "C" PRIMARY KEY,
  event uuid NOT NULL,
  ends bigint NOT NULL
);
CREATE INDEX ON threatweir.misp_members (event, ends, id);

-- The `added` up to which those two follow `feed_objects`.
CREATE TABLE threatweir.misp_state (last_added bigint PRIMARY KEY);
INSERT INTO threatweir.misp_state VALUES (0);
