-- They replace report_digest and file_digests, which could not say when a version was first seen.
ALTER TABLE threatweir.url_queue
  ADD COLUMN report_versions jsonb NOT NULL DEFAULT '[]',
  ADD COLUMN file_versions jsonb NOT NULL DEFAULT '[]';
