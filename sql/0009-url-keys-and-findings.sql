-- Every URL that was ever reported as bad. src/intel/url-keys.ts fills in the key, which src/core/url-key.ts defines.
CREATE TABLE threatweir.url_keys (
  url_digest text COLLATE "C" PRIMARY KEY,
  url text NOT NULL,
  host text,
  url_key text COLLATE "C"
);
CREATE INDEX ON threatweir.url_keys USING hash (url_key);
CREATE INDEX ON threatweir.url_keys (url_digest) WHERE url_key IS NULL;

-- The names of the families, in lower case. They save a search of the detections for a word that is none.
CREATE TABLE threatweir.family_names (name text COLLATE "C" PRIMARY KEY);

CREATE TABLE threatweir.findings (
  event_id text COLLATE "C" PRIMARY KEY,
  schema_version bigint NOT NULL,
  observed_at timestamptz NOT NULL,
  raw_ref text NOT NULL,
  cursor bigint NOT NULL,
  found_at timestamptz NOT NULL,
  task_key text COLLATE "C" NOT NULL,
  worker text NOT NULL,
  task_id bigint NOT NULL,
  submitted timestamptz NOT NULL,
  custom_data jsonb,
  file_key text COLLATE "C" NOT NULL,
  file_name text,
  file_path text,
  sha1 text COLLATE "C",
  sha256 text COLLATE "C",
  md5 text COLLATE "C",
  worker_verdict text NOT NULL,
  verdict text NOT NULL,
  families jsonb NOT NULL,
  evidence jsonb NOT NULL,
  ingested_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON threatweir.findings (cursor);
CREATE INDEX ON threatweir.findings (task_key, file_key);
CREATE INDEX ON threatweir.findings USING brin (observed_at) WITH (autosummarize = on);

-- The hashes and task keys of which something new is known. A row holds many, so that it costs the sink next to nothing.
CREATE TABLE threatweir.finding_queue (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  due_at timestamptz NOT NULL DEFAULT now(),
  subjects text[] NOT NULL
);
ALTER TABLE threatweir.finding_queue ALTER subjects SET STORAGE EXTERNAL;
CREATE INDEX ON threatweir.finding_queue (due_at, id);

-- The findings that have their cursor, and are not yet archived and stored.
CREATE TABLE threatweir.finding_outbox (
  cursor bigint PRIMARY KEY,
  task_key text COLLATE "C" NOT NULL,
  file_key text COLLATE "C" NOT NULL,
  finding text NOT NULL,
  UNIQUE (task_key, file_key)
);

-- A common harmless file has a row in thousands of tasks. This tells at once that none of them is bad.
CREATE INDEX ON threatweir.worker_file_snapshots (sha1) WHERE verdict IN ('malicious', 'suspicious');

-- A trigger's statement that has yet to be run over the rows that `source` had before the trigger. The pipeline does that in the
-- background, in the order of the event ids, so that a migration need not wait for it.
CREATE TABLE threatweir.catch_ups (
  name text,
  source text,
  statement text NOT NULL,
  after text COLLATE "C" NOT NULL DEFAULT '',
  PRIMARY KEY (name, source)
);

CREATE FUNCTION threatweir.run_statement() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE TG_ARGV[0];
  RETURN NULL;
END $$;

-- Runs `statement` on all the rows that are added to `source`, which it sees as `added`. With `old_rows`, on the present ones too.
CREATE PROCEDURE threatweir.on_insert(name text, source text, old_rows boolean, statement text) LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE format('CREATE TRIGGER %I AFTER INSERT ON threatweir.%I REFERENCING NEW TABLE AS added
    FOR EACH STATEMENT EXECUTE FUNCTION threatweir.run_statement(%L)', name, source, statement);
  EXECUTE format('INSERT INTO threatweir.catch_ups SELECT $1, $2, $3 WHERE $4 AND EXISTS (SELECT FROM threatweir.%I)', source)
  USING name, source, statement, old_rows;
END $$;

DO $do$
DECLARE
  bad constant text := $$verdict IN ('malicious', 'suspicious')$$;
  queue constant text := 'INSERT INTO threatweir.finding_queue (subjects) SELECT array_agg(%s) FROM added WHERE %s HAVING count(*) > 0';
  names constant text := 'INSERT INTO threatweir.family_names
    SELECT DISTINCT lower(name) FROM (%s) AS given (name) WHERE length(name) <= 100 ORDER BY 1 ON CONFLICT DO NOTHING';
BEGIN
  CALL threatweir.on_insert('url_keys', 'url_reports', true, format('INSERT INTO threatweir.url_keys
    SELECT DISTINCT url_digest, url, host FROM added WHERE %s ORDER BY 1 ON CONFLICT DO NOTHING', bad));

  CALL threatweir.on_insert('family_names', 'detections', true,
    format(names, 'SELECT unnest(ARRAY[feed, family_name]) FROM (SELECT DISTINCT feed, family_name FROM added) AS pairs'));
  CALL threatweir.on_insert('family_names', 'url_file_snapshots', true, format(names, 'SELECT malware_family FROM added WHERE ' || bad));
  CALL threatweir.on_insert('family_names', 'worker_file_snapshots', true,
    format(names, $$SELECT split_part(threat_name, '.', 3) FROM added WHERE $$ || bad));

  CALL threatweir.on_insert('findings', 'detections', false, format(queue, 'sha1', 'true'));
  CALL threatweir.on_insert('findings', 'url_file_snapshots', false, format(queue, 'sha1', bad));
  CALL threatweir.on_insert('findings', 'worker_file_snapshots', true, format(queue, 'coalesce(sha1, sha256, md5)', 'true'));
  -- A task's files may be stored before the task is, and a finding needs both.
  CALL threatweir.on_insert('findings', 'worker_task_snapshots', false, format(queue, 'task_key', $$status = 'processed'$$));
  CALL threatweir.on_insert('findings', 'allow_decisions', true, $$INSERT INTO threatweir.finding_queue (due_at, subjects)
    SELECT coalesce(expires_at, now()), array_agg(value) FROM added WHERE type <> 'url' AND (action = 'remove' OR expires_at IS NOT NULL) GROUP BY 1$$);
END $do$;
