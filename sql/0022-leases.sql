-- A job's lease now works as a stream's does. The row stays when the lease is released, so that its fencing number only rises.
ALTER TABLE threatweir.work_leases DROP holder, ADD fence bigint NOT NULL DEFAULT 0, ALTER leased_until DROP NOT NULL;

-- A new stream numbers its steps from the time in milliseconds, and so above those of a database that was lost.
ALTER TABLE threatweir.streams ALTER sequence SET DEFAULT extract(epoch FROM now()) * 1000;
