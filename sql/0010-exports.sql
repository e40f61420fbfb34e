-- `export --since` finds the recent sightings by these, and by the indexes on `record_on` and `analysis_time`.
CREATE INDEX ON threatweir.detections (last_seen_on) WHERE last_seen_on > record_on;
CREATE INDEX ON threatweir.url_file_snapshots (greatest(last_seen, last_download));
CREATE INDEX ON threatweir.url_reports (coalesce(greatest(last_seen, last_analysis), observed_at));
CREATE INDEX ON threatweir.worker_file_snapshots (coalesce(processed, submitted));

-- The highest `added` of the objects that were deleted for their age. A reader whose cursor is below it may have missed a withdrawal.
ALTER TABLE threatweir.feed_state ADD pruned_added bigint NOT NULL DEFAULT 0;
