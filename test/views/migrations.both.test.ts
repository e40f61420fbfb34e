import { expect, test } from 'vitest';
import { KINDS } from '../../src/records/index.js';
import { POSTGRES } from '../../src/views/dialects.js';
import { VIEWS } from '../../src/views/index.js';
import { freshDatabase, openMigrated } from '../support/backends.js';

test('every table refuses the writes of an older release', async () => {
  const { database } = await openMigrated(await freshDatabase());
  const unfenced = await database.query(`SELECT tablename FROM pg_tables WHERE schemaname = 'threatweir' AND NOT EXISTS (
    SELECT FROM pg_trigger WHERE tgname = 'refuse_older_release' AND tgrelid = format('threatweir.%I', tablename)::regclass)`);
  expect(unfenced, 'Call threatweir.fence for each new table').toEqual([{ tablename: 'migrations' }]);
});

test("every kind's table has the index by which the audit finds a slice of time", async () => {
  const { database } = await openMigrated(await freshDatabase());
  const indexed = await database.query("SELECT tablename FROM pg_indexes WHERE indexdef LIKE '%USING brin (observed_at)%'");
  expect(KINDS.map(({ table }) => table).filter((table) => !indexed.some(({ tablename }) => tablename === table))).toEqual([]);
});

test('the migrations give Postgres exactly the views that are declared', async () => {
  const { database } = await openMigrated(await freshDatabase());
  const ofKinds = ['file', 'url', 'domain', 'ip', 'loose'].map((type) => `${type}_sightings`).concat('indicators');
  const names = await database.query("SELECT viewname FROM pg_views WHERE schemaname = 'threatweir'");
  expect(names.map(({ viewname }) => viewname).sort()).toEqual([...Object.keys(VIEWS), ...ofKinds].sort());
  for (const [name, view] of Object.entries(VIEWS)) {
    const [{ migrated, wanted }] = await database.transaction(async (sql) => {
      await sql.script(`CREATE TEMP VIEW declared AS ${view(POSTGRES)}`);
      const rows = await sql.query("SELECT pg_get_viewdef($1::text) AS migrated, pg_get_viewdef('declared') AS wanted", [
        `threatweir.${name}`,
      ]);
      await sql.script('DROP VIEW declared');
      return rows;
    });
    expect(migrated, `Add this to a new migration:\nCREATE OR REPLACE VIEW threatweir.${name} AS\n${view(POSTGRES)};\n`).toBe(
      wanted,
    );
  }
});
