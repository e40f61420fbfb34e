-- A copy of the filter with which logs are scanned, as Base64. src/logs/filter/stored.ts builds it again if it is deleted.
CREATE TABLE threatweir.log_filter (
  version text NOT NULL,
  state json NOT NULL,
  hashes text NOT NULL,
  hosts text NOT NULL,
  is_single boolean PRIMARY KEY DEFAULT true CHECK (is_single)
);
ALTER TABLE threatweir.log_filter ALTER hashes SET STORAGE EXTERNAL, ALTER hosts SET STORAGE EXTERNAL;

CALL threatweir.fence('log_filter');
