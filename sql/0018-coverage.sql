-- The time from which a stream has been read without a break. Earlier releases did not save it, so it is taken from the oldest record.
ALTER TABLE threatweir.streams ADD COLUMN since timestamptz;

UPDATE threatweir.streams SET since = least(oldest.record_on, position)
FROM (SELECT feed, min(record_on) AS record_on FROM threatweir.detections GROUP BY feed) AS oldest
WHERE source ~ '(^|:)family_feed$' AND stream = oldest.feed;

UPDATE threatweir.streams SET since = least((SELECT min(analysis_time) FROM threatweir.url_analyses), position)
WHERE source ~ '(^|:)url_notifications$';

-- A poll looks for the URLs that were answered while the service's clock was ahead.
CREATE INDEX ON threatweir.url_queue (answered_at) WHERE answered_at IS NOT NULL;
