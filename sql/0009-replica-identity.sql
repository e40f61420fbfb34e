-- Under a publication, Postgres refuses to update a table that has no primary key. This table has one row.
ALTER TABLE threatweir.feed_state ADD id boolean PRIMARY KEY DEFAULT true;
