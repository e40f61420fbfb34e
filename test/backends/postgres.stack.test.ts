import dns from 'node:dns';
import { cpSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { endFrozenSessions } from '../../src/backends/database/frozen-sessions.js';
import { migrate } from '../../src/backends/database/migrate.js';
import { readOnlyQuery } from '../../src/backends/database/read-only.js';
import { freshDatabase, open, silentLog, temporaryDirectory } from '../support/backends.js';
import { deploy } from '../support/deployment.js';
import { certificate } from '../support/network.js';
import { otherClient, pgBouncer, postgresWithTls } from '../support/postgres.js';
import { ask } from '../support/http.js';

const openAt = async (url) => (await open({ postgres: { url } })).database;
const selectAt = async (url) => (await openAt(url)).query('SELECT 1 AS one');
const refusal = (code, remedy) => ({ code, retryable: false, details: { remedy: expect.stringContaining(remedy) } });

async function deployFeed() {
  const deployment = await deploy({ family_feed: { families: ['Examplebot'] } }, { kafka: undefined, blank: true });
  deployment.feeds.family('Examplebot').add(deployment.now - 100, { count: 3 });
  return deployment;
}

async function expectServedByTaxii(deployment) {
  const running = await deployment.run();
  const objects = async () => (await (await ask(`${running.url}/taxii2/intel/collections/files/objects`)).json()).objects ?? [];
  await expect.poll(async () => (await objects()).filter(({ type }) => type === 'indicator')).toHaveLength(3);
  expect(await running.stop()).toMatchObject({ status: 0 });
  expect(running.logs().filter(({ level }) => level !== 'info')).toEqual([]);
  await deployment.expectDetections();
}

test('a released database is migrated, and the pipeline runs, under a publication of all tables', async () => {
  const deployment = await deployFeed();
  const released = temporaryDirectory();
  for (const name of readdirSync('sql').filter((file) => file < '0007')) cpSync(join('sql', name), join(released, name));
  await deployment.withBackends(({ database }) => migrate(database, { directory: released }));
  await deployment.sql('CREATE PUBLICATION everything FOR ALL TABLES');
  await deployment.runOnce();
  deployment.config.intel = { tlp: 'red' };
  await expectServedByTaxii(deployment);
});

test('TLS that cannot work fails at once, with its remedy', async () => {
  const { files, ...pem } = await certificate();
  const url = await postgresWithTls(pem);
  const trusted = `sslrootcert=${files.cert}`;
  for (const mode of ['require', 'prefer', 'verify-ca', 'verify-full']) {
    await expect(selectAt(`${url}?sslmode=${mode}`)).rejects.toMatchObject(refusal('certificate', 'sslrootcert=FILE'));
    expect(await selectAt(`${url}?sslmode=${mode}&${trusted}`)).toEqual([{ one: 1 }]);
  }
  for (const unchecked of ['sslmode=no-verify', 'uselibpqcompat=true&sslmode=require'])
    expect(await selectAt(`${url}?${unchecked}`)).toEqual([{ one: 1 }]);
  const withoutTls = (await freshDatabase()).postgres.url;
  const old = await certificate({ notBeforeDate: new Date('2020-01-01'), notAfterDate: new Date('2021-01-01') });
  for (const [address, expected] of [
    [`${await postgresWithTls(old)}?sslrootcert=${old.files.cert}`, refusal('certificate', 'Renew')],
    [withoutTls.replace(/:[^:]*@/, '@'), refusal('credentials', 'password')],
    [`${url.replace('127.0.0.1', 'localhost')}?${trusted}`, refusal('certificate', 'host name')],
    [`${withoutTls}?sslmode=require`, refusal('certificate', 'sslmode=disable')],
    [url, refusal('credentials', 'sslmode=verify-full')],
    [`${url}?sslrootcert=${files.cert}.absent`, refusal('usage', 'sslrootcert')],
    [`${url}?${trusted}&sslcert=${files.key}&sslkey=${files.cert}`, refusal('certificate', 'sslkey')],
  ])
    await expect(selectAt(address), address).rejects.toMatchObject(expected);

  const deployment = await deploy({}, { kafka: undefined, postgres: { url: `${url}?sslmode=require` } });
  const { status, stderr } = await deployment.spawn('run').ended;
  const notJson = stderr.split('\n').filter((line) => line && !line.startsWith('{'));
  expect({ status, notJson }).toEqual({ status: 1, notJson: [expect.stringContaining('sslrootcert=FILE')] });
});

test('beyond loopback a login takes TLS, unless the address says otherwise', async () => {
  const { lookup } = dns;
  vi.spyOn(dns, 'lookup').mockImplementation((_, ...rest) => lookup('127.0.0.1', ...rest));
  const near = (await freshDatabase()).postgres.url;
  const far = near.replace('127.0.0.1', 'db.example');
  vi.stubEnv('PGSSLMODE', 'disable');
  for (const url of [far, `${near}?host=db.example`, `${far}?uselibpqcompat=true`])
    await expect(selectAt(url), url).rejects.toMatchObject(refusal('certificate', 'sslmode=disable'));
  for (const url of [near, `${far}?sslmode=disable`]) expect(await selectAt(url)).toEqual([{ one: 1 }]);
});

test('through PgBouncer in transaction mode no setting leaks, in either direction', async () => {
  const url = await pgBouncer((await freshDatabase({ blank: true })).postgres.url, { size: 1 });
  const [database, other] = [await openAt(url), await otherClient(url)];
  // The settings of PL/pgSQL appear once it is loaded.
  const SETTINGS = "SELECT pg_backend_pid(), name, setting FROM pg_settings WHERE name !~ '^plpgsql' ORDER BY name";
  const before = await other(SETTINGS);
  await Promise.all([database, await openAt(url)].map((replica) => migrate(replica, {})));
  await database.copy('lake_folders (folder)', 'one\n');
  await readOnlyQuery(database, "SELECT set_config('work_mem', '1GB', false)", 60_000);
  expect(await other(SETTINGS)).toEqual(before);
  const LEFT_BEHIND = `SELECT name FROM pg_prepared_statements UNION ALL SELECT name FROM pg_cursors
    UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()`;
  expect(await other(LEFT_BEHIND)).toEqual([]);

  await other("SET search_path = nowhere; SET bytea_output = 'escape'; SET TimeZone = 'Asia/Tokyo'; SET DateStyle = 'German'");
  const select = "SELECT folder, to_timestamp(0)::text AS at, '\\x00ff'::bytea AS bytes FROM lake_folders";
  const rows = [{ folder: 'one', at: '1970-01-01 00:00:00+00', bytes: Buffer.from([0, 255]) }];
  expect(await database.query(select)).toEqual(rows);
  expect(await database.transaction((sql) => sql.query(select))).toEqual(rows);
  await expect(readOnlyQuery(database, 'SELECT pg_sleep(600)', 100)).rejects.toThrow('time limit');
});

test('the pipeline runs through PgBouncer, which does not hide a frozen session', async () => {
  const deployment = await deployFeed();
  deployment.config.postgres.url = await pgBouncer(deployment.config.postgres.url);
  await expectServedByTaxii(deployment);
  // A replay finds its rows stored already, which takes a temporary table.
  await deployment.rows('replay');
  await deployment.runOnce();
  await deployment.expectDetections();

  const database = await openAt(deployment.config.postgres.url);
  const LOCK = 'SELECT 1 AS one FROM indicator_state FOR UPDATE';
  const frozen = database.transaction(async (sql) => {
    await sql.query(LOCK);
    let rows;
    void database.query(LOCK).then((found) => (rows = found));
    await expect
      .poll(() => endFrozenSessions(database, 0, silentLog).then(() => rows), { timeout: 20_000 })
      .toEqual([{ one: 1 }]);
  });
  await expect(frozen).rejects.toMatchObject({ code: 'unavailable' });
});

test('what PgBouncer will never allow is not retried', async () => {
  const url = await pgBouncer((await freshDatabase()).postgres.url, { mode: 'statement' });
  await expect(selectAt(url)).rejects.toMatchObject(refusal('refused', 'pool_mode'));
  await expect(selectAt(`${url}x`)).rejects.toMatchObject(refusal('not_found', 'postgres.url'));
  await expect(selectAt(`${url}?statement_timeout=5000`)).rejects.toMatchObject(refusal('refused', 'remove it'));
  await expect(selectAt(url.replace('@', 'x@'))).rejects.toMatchObject(refusal('credentials', 'password'));
});
