-- The Unix second at which the sink last wrote a batch of each partition.
ALTER TABLE threatweir.sink_positions ADD written_at jsonb NOT NULL DEFAULT '{}';
UPDATE threatweir.sink_positions
SET written_at = (SELECT jsonb_object_agg(key, floor(extract(epoch FROM moved_at))) FROM jsonb_object_keys(offsets) AS key)
WHERE moved_at IS NOT NULL AND offsets <> '{}';
ALTER TABLE threatweir.sink_positions DROP moved_at;

-- When the stream's last poll began or saved a step.
ALTER TABLE threatweir.streams ADD stepped_at timestamptz DEFAULT now();

-- How far each unfinished replay has come. `name` is a digest of what the replay was asked to do.
CREATE TABLE threatweir.replay_progress (
  scope text,
  name text,
  progress text NOT NULL,
  saved_at timestamptz NOT NULL,
  PRIMARY KEY (scope, name)
);
CALL threatweir.fence('replay_progress');

-- The audit finds the rows of a slice of time by this index, as in every other table of events.
CREATE INDEX ON threatweir.billing_entries USING brin (observed_at) WITH (autosummarize = on);
