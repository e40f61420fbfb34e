-- Each poll compares one user's older days with the stored ones.
CREATE INDEX usage_snapshots_by_user ON threatweir.usage_snapshots (account, username, period, day);

-- A report lists the products that the service has ever reported.
CREATE INDEX usage_snapshots_by_product ON threatweir.usage_snapshots (account, product_code);
