import { cpSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { migrate, pendingMigrations } from '../../src/backends/database/migrate.js';
import { readOnlyQuery } from '../../src/backends/database/read-only.js';
import { KINDS } from '../../src/records/index.js';
import { freshDatabase, open, openMigrated, temporaryDirectory } from '../support/backends.js';
import { SCHEMA } from '../support/schema.js';

const openDatabase = async () => (await openMigrated(await freshDatabase())).database;

test('values survive the trip', async () => {
  const database = await openDatabase();
  const awkward = `'"\\\n{a,b} 😀`;
  const rows = await database.query(
    `SELECT 9007199254740993::bigint AS big, 7::bigint AS small, 0.10::numeric AS money, '2026-03-08'::date AS day,
            '2026-03-08 02:30:00.123'::timestamptz AS at, $1::text::jsonb AS json, $2::text[] AS texts, $3::bytea AS bytes, NULL AS nothing`,
    ['{"n": 18446744073709551617}', [awkward, 'NULL', ''], Buffer.from([0, 255])],
  );
  expect(rows.map((row) => ({ ...row, bytes: [...row.bytes] }))).toEqual([
    {
      big: 9007199254740993n,
      small: 7,
      money: '0.10',
      day: '2026-03-08',
      at: new Date('2026-03-08T02:30:00.123Z'),
      json: { n: 18446744073709551617n },
      texts: [awkward, 'NULL', ''],
      bytes: [0, 255],
      nothing: null,
    },
  ]);
});

test('a transaction is all or nothing, and keeps apart from others', async () => {
  const database = await openDatabase();
  await database.script('CREATE TABLE numbers (n int PRIMARY KEY)');
  const insertThen = (n, then) =>
    database.transaction(async (sql) => {
      await sql.copy('numbers (n)', `${n}\n`);
      await sql.query(then);
    });
  const outcomes = await Promise.allSettled([
    insertThen(1, 'SELECT 1'),
    insertThen(2, 'SELECT 1 / 0'),
    insertThen(3, 'SELECT 1'),
  ]);
  expect(outcomes.map(({ reason }) => reason?.cause.code)).toEqual([undefined, '22012', undefined]);
  await expect(database.copy('numbers (n)', '4\n1\n')).rejects.toMatchObject({ cause: { code: '23505' } });
  expect(await database.query('SELECT n FROM numbers ORDER BY n')).toEqual([{ n: 1 }, { n: 3 }]);
});

test('replicas that start together migrate once', async () => {
  const settings = await freshDatabase({ blank: true });
  const replicas = await Promise.all([1, 2, 3, 4].map(() => open(settings)));
  const applied = await Promise.all(replicas.map(({ database }) => migrate(database, SCHEMA)));
  expect(applied.filter((names) => names.length > 0)).toHaveLength(1);
  expect(await pendingMigrations(replicas[0].database, SCHEMA)).toEqual([]);
});

test('a migration that fails leaves nothing, and one that was edited is refused', async () => {
  const database = await openDatabase();
  const directory = temporaryDirectory();
  cpSync('sql', directory, { recursive: true });
  writeFileSync(join(directory, '9000-next.sql'), 'CREATE TABLE threatweir.next (); SELECT 1 / 0');
  await expect(migrate(database, { directory })).rejects.toThrow('division by zero');
  writeFileSync(join(directory, '9000-next.sql'), 'CREATE TABLE threatweir.next ()');
  expect(await migrate(database, { directory })).toEqual(['9000-next.sql']);
  await expect(migrate(database, SCHEMA)).rejects.toThrow(/A later release.*9000-next.sql/);
  await expect(database.query('DELETE FROM threatweir.streams')).rejects.toThrow('A later release');
  writeFileSync(join(directory, '9000-next.sql'), 'CREATE TABLE threatweir.next (n int)');
  await expect(migrate(database, { directory })).rejects.toThrow('9000-next.sql differs');
});

test('every record kind has a table with its columns', async () => {
  const database = await openDatabase();
  const types = {
    text: 'text',
    integer: 'int8',
    double: 'float8',
    boolean: 'bool',
    time: 'timestamptz',
    date: 'date',
    json: 'jsonb',
  };
  for (const { table, columns } of KINDS) {
    const found = await database.query(
      `SELECT column_name::text AS name, udt_name::text AS type, is_nullable = 'YES' AS nullable
       FROM information_schema.columns WHERE table_schema = 'threatweir' AND table_name = $1`,
      [table],
    );
    const declared = Object.entries(columns).map(([name, { type, nullable }]) => ({ name, type: types[type], nullable }));
    expect(found, table).toEqual(expect.arrayContaining(declared));
  }
});

test('a query reads, and cannot write', async () => {
  const database = await openDatabase();
  await database.script(`CREATE TABLE kept AS SELECT 1 AS n; CREATE SEQUENCE counter;
                         CREATE FUNCTION wipe() RETURNS void LANGUAGE sql AS 'DELETE FROM kept'`);
  const query = (statement) => readOnlyQuery(database, statement, 60_000);
  const writes = [
    'DELETE FROM kept',
    'DROP TABLE kept',
    'SELECT 1; DELETE FROM kept',
    'COMMIT; DELETE FROM kept',
    'WITH gone AS (DELETE FROM kept RETURNING n) SELECT * FROM gone',
    'EXPLAIN ANALYZE DELETE FROM kept',
    'EXPLAIN ANALYZE CREATE TABLE other AS SELECT 1',
    'SELECT * INTO other FROM kept',
    'SELECT wipe()',
    "SELECT nextval('counter')",
    "SELECT set_config('transaction_read_only', 'off', false), wipe()",
    'COPY kept FROM STDIN',
  ];
  for (const statement of writes) await query(statement).catch(() => {});
  await expect(query('DELETE FROM kept')).rejects.toMatchObject({
    details: { remedy: expect.stringContaining('read-only') },
  });
  await query("SELECT set_config('search_path', 'nowhere', false)");
  expect(await query("SELECT n, n, to_regclass('other')::text AS other, is_called FROM kept, counter;")).toEqual({
    columns: ['n', 'n', 'other', 'is_called'],
    rows: [[1, 1, null, false]],
  });
  expect((await query('explain select * from kept')).rows[0][0]).toContain('Seq Scan');
});

test('every table has a replica identity, without which a publication forbids its updates', async () => {
  const database = await openDatabase();
  expect(
    await database.query(
      `SELECT relname FROM pg_class WHERE relnamespace = 'threatweir'::regnamespace AND relkind = 'r'
       AND relreplident <> 'f' AND pg_get_replica_identity_index(oid) IS NULL`,
    ),
  ).toEqual([]);
});
