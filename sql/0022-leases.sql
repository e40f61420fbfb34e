-- A job's lease now works as a stream's does. The row stays when the lease is released, so that its fencing number only rises.
ALTER TABLE threatweir.work_leases DROP holder, ADD fence bigint NOT NULL DEFAULT 0, ALTER leased_until DROP NOT NULL;

-- A new stream numbers its steps from the time in milliseconds, and so above those of a database that was lost.
ALTER TABLE threatweir.streams ALTER sequence SET DEFAULT extract(epoch FROM now()) * 1000;

-- Only release 0.1.0 rejected a record for a bad optional field. Its dead letters that are stored have been queued already, and the
-- Postgres sink queues those that are still in a topic.
DROP FUNCTION threatweir.queue_for_reread CASCADE;
