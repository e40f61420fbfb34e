import { readdirSync, readFileSync } from 'node:fs';
import pg from 'pg';
import { expect, onTestFinished, test } from 'vitest';
import { freshDatabase } from '../support/backends.js';
import { databaseWith } from '../support/intel.js';

const insert = (worker) => `INSERT INTO worker_task_snapshots
  (event_id, schema_version, observed_at, raw_ref, task_key, worker, task_id, submitted, status, verdict, file_count, report_values, worker_hostname)
  VALUES ('${worker}', 1, now(), '', '${worker}/1/0', '${worker}', 1, 'epoch', 'processed', 'known', 0, 0, 'host')`;

test('two names of a task that two writers store at once are joined', async () => {
  const database = await databaseWith();
  const waiting = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'";
  let second;
  await database.transaction(async (sql) => {
    await sql.query(insert('a'));
    second = database.query(insert('b'));
    await expect.poll(() => database.query(waiting)).toHaveLength(1);
  });
  await second;
  expect(await database.query('SELECT worker FROM worker_tasks')).toEqual([{ worker: 'a' }]);
});

test('the migration joins the names of a task that is stored already', async () => {
  const client = new pg.Client((await freshDatabase({ blank: true })).postgres.url);
  await client.connect();
  onTestFinished(() => client.end());
  await client.query('CREATE SCHEMA threatweir CREATE TABLE migrations (name text, checksum text); SET search_path = threatweir');
  for (const name of readdirSync('sql').sort()) {
    if (name.endsWith('task-names.sql')) await client.query(`${insert('a')}; ${insert('b')}`);
    await client.query(readFileSync(`sql/${name}`, 'utf8'));
  }
  expect((await client.query('SELECT worker FROM worker_tasks')).rows).toEqual([{ worker: 'a' }]);
});
