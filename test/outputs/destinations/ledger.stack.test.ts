import { expect, test } from 'vitest';
import { Ledger } from '../../../src/outputs/destinations/ledger.js';
import { uuidOf } from '../../../src/outputs/formats/format.js';
import { byIndex } from '../../../src/intel/sightings.js';
import { databaseWith } from '../../support/intel.js';

test("a new destination's rows are found by their ids, though the statistics know only another destination", async () => {
  const database = await databaseWith();
  const fill = (destination) => `INSERT INTO deliveries (destination, id, type, subject, version)
    SELECT ${destination}, md5(n::text)::uuid, 'indicator', n, 1 FROM generate_series(1, 20000) AS n`;
  await database.script(`ALTER TABLE deliveries SET (autovacuum_enabled = off); ${fill(0)}; ANALYZE deliveries;
    INSERT INTO destinations (scope, name, settings) VALUES ('scope', 'new', 'settings')`);
  const ledger = await Ledger.open(database, 'scope', 'new', 'settings');
  await database.script(fill(ledger.state.id));
  const ids = Array.from({ length: 2000 }, (_, index) => uuidOf(String(index)));
  const plan = await byIndex(database, (sql) =>
    ledger.find({ query: (statement, parameters) => sql.query(`EXPLAIN ${statement}`, parameters) }, ids),
  );
  expect(plan.map((row) => row['QUERY PLAN']).join('\n')).toMatch(/Index Cond: .*id = ANY/);
});
