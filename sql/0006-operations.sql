CREATE TABLE threatweir.resolutions (
  event_id text COLLATE "C" PRIMARY KEY,
  schema_version bigint NOT NULL,
  observed_at timestamptz NOT NULL,
  raw_ref text NOT NULL,
  problem text NOT NULL,
  problem_id text COLLATE "C" NOT NULL,
  resolution text NOT NULL,
  author text NOT NULL,
  note text,
  ingested_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON threatweir.resolutions (problem_id);

CREATE VIEW threatweir.open_gaps AS
SELECT * FROM threatweir.gaps WHERE NOT EXISTS (SELECT FROM threatweir.resolutions WHERE problem_id = gaps.event_id);

CREATE VIEW threatweir.open_dead_letters AS
SELECT * FROM threatweir.dead_letters WHERE NOT EXISTS (SELECT FROM threatweir.resolutions WHERE problem_id = dead_letters.event_id);

-- A folder gets a new generation each time that its claims are rebuilt, by which a writer can tell that they were forgotten.
ALTER TABLE threatweir.lake_folders
  ADD generation bigint GENERATED ALWAYS AS IDENTITY,
  -- Null until its claims are complete.
  ADD claimed_at timestamptz DEFAULT now();

-- For retention.
CREATE INDEX ON threatweir.url_reports (reported_at);
CREATE INDEX ON threatweir.url_file_snapshots (reported_at);
CREATE INDEX ON threatweir.worker_file_snapshots (submitted);
CREATE INDEX ON threatweir.worker_task_labels (submitted);
CREATE INDEX ON threatweir.url_queue (asked_at) WHERE NOT notified AND due_at IS NULL AND files_due_at IS NULL;
CREATE INDEX ON threatweir.feed_objects ((data -> 'facts' ->> 'active_until')) WHERE data ? 'facts';
ALTER TABLE threatweir.streams ADD finished_at timestamptz;
