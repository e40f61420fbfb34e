-- Keeps a release that lacks one of this database's migrations from writing to it.

-- Each connection names its release's last migration in a setting. Behind a pooler it does so in each transaction.
CREATE FUNCTION threatweir.refuse_older_release() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  IF coalesce(current_setting('threatweir.migration', true), '') < (SELECT max(name COLLATE "C") FROM threatweir.migrations) THEN
    -- Every release retries this SQLSTATE, and none blames the data for it, so nothing becomes a dead letter.
    RAISE read_only_sql_transaction USING
      MESSAGE = 'A later release of threatweir has upgraded this database, so older ones cannot write to it. Stop them, and run that one',
      HINT = 'To change rows by hand, first run: SET threatweir.migration = ''latest''';
  END IF;
  RETURN NULL;
END $$;

-- A migration calls this for each table that it creates.
CREATE PROCEDURE threatweir.fence(VARIADIC tables text[]) LANGUAGE plpgsql AS $$
DECLARE name text;
BEGIN
  FOREACH name IN ARRAY tables LOOP
    EXECUTE format('CREATE TRIGGER refuse_older_release BEFORE INSERT OR UPDATE OR DELETE ON threatweir.%I
      FOR EACH STATEMENT EXECUTE FUNCTION threatweir.refuse_older_release()', name);
  END LOOP;
END $$;

CALL threatweir.fence(
  'account_changes', 'allow_decisions', 'backend_errors', 'bad_fields', 'billing_entries', 'billing_statements', 'catch_ups',
  'dead_letters', 'deliveries', 'deployments', 'destination_queue', 'destinations', 'detections', 'family_names',
  'feed_objects', 'feed_queue', 'feed_state', 'finding_outbox', 'finding_queue', 'findings', 'gaps', 'lake_claims',
  'lake_dates', 'lake_files', 'lake_folders', 'lake_tables', 'misp_events', 'misp_members', 'misp_state', 'rate_limits',
  'replays', 'reread_queue', 'resolutions', 'retention_cuts', 'sample_deletions', 'sink_positions', 'stix_created',
  'streams', 'topic_batches', 'topic_groups', 'topic_unread', 'unaudited_objects', 'url_analyses', 'url_budget',
  'url_file_snapshots', 'url_keys', 'url_queue', 'url_reports', 'usage_snapshots', 'work_leases', 'worker_counters',
  'worker_file_snapshots', 'worker_metrics', 'worker_status', 'worker_task_labels', 'worker_task_snapshots');

-- Releases 0.1.0 and 0.2.0 ignore migrations that they do not know, and may write to the archive before the database. They do
-- refuse to start if a checksum differs. Later releases read only its end.
UPDATE threatweir.migrations SET checksum = 'upgraded ' || checksum WHERE name = '0001-core.sql';

-- The later migrations write too. If an older release holds the embedded database open, their connection has no such setting.
SET LOCAL threatweir.migration = 'latest';
