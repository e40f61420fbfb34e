import { expect, test } from 'vitest';
import { DAY } from '../../../src/core/time.js';
import { deployFamily } from '../../support/feed.js';

const QUICK = { schedule: '* * * * * *', lake: { flush_age: '100ms', flush_rows: 1 } };

const addBadEntry = ({ feeds, clock }) => feeds.family('Examplebot').add(clock.now() + 1, { fields: { sha1: 'not a hash' } });

async function refuseInserts({ sql, runOnce }, table, code, message) {
  await runOnce();
  await sql(
    `CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE '${message}' USING ERRCODE = '${code}'; END $$`,
  );
  await sql(`CREATE TRIGGER refuse BEFORE INSERT ON ${table} FOR EACH ROW EXECUTE FUNCTION refuse()`);
}

test('a limit of the whole server is an outage that status shows, and makes no dead letter', async () => {
  const deployment = await deployFamily(QUICK);
  const { sql, troubles } = deployment;
  await refuseInserts(deployment, 'detections', '54000', 'database is not accepting commands to avoid wraparound data loss');
  deployment.arrive(3);
  const running = await deployment.run();
  await expect.poll(troubles).toEqual([expect.stringMatching(/Writing detections in the postgres sink: .*wraparound/)]);
  await sql('DROP FUNCTION refuse CASCADE');
  await running.stop();
  await deployment.expectComplete();
});

test('a limit of one row is still a dead letter', async () => {
  const deployment = await deployFamily();
  await refuseInserts(deployment, 'detections', '54000', 'index row requires 9000 bytes, maximum size is 8191');
  deployment.arrive(1);
  await deployment.runOnce();
  expect(await deployment.rows('dead-letters', 'list')).toMatchObject([{ reason: expect.stringContaining('index row') }]);
});

test('a dead letter that Postgres refuses never becomes another one', async () => {
  const deployment = await deployFamily({ outage_limit: '12s' });
  const { sql, lake, arrive, runOnce } = deployment;
  await runOnce();
  await sql('ALTER TABLE dead_letters ADD CONSTRAINT refuses_all CHECK (false)');
  addBadEntry(deployment);
  arrive(1);
  await deployment.expectRefusal(['run', '--once'], 'A dead letter cannot be stored');
  deployment.config.outage_limit = '1m';
  await sql("ALTER TABLE dead_letters DROP CONSTRAINT refuses_all, ADD CHECK (payload = '')");
  await runOnce();
  const ids = await lake('dead_letters', 'SELECT event_id FROM lake');
  expect([ids.length, await sql('SELECT event_id FROM dead_letters')]).toEqual([1, ids]);
});

test('an unreadable lake file pauses its own kind alone, is named, and a repair ends the pause', async () => {
  const deployment = await deployFamily(QUICK);
  const { sql, lake, arrive, keys, objects, troubles, feeds, clock } = deployment;
  // The next batch must fall on the date of the damaged file.
  if ((clock.now() + 1) % DAY >= DAY - 120) clock.advance(120);
  arrive(1);
  await deployment.runOnce();
  const [file] = await keys('lake/detections/');
  await objects((store) => store.put(file, Buffer.from('damaged')));
  await sql('DELETE FROM lake_folders');
  const running = await deployment.run();
  for (const count of [3, 5, 7]) {
    arrive(2);
    await expect.poll(() => sql('SELECT count(*) FROM detections')).toEqual([{ count }]);
  }
  addBadEntry(deployment);
  arrive(1);
  await expect.poll(() => lake('dead_letters', 'SELECT 1 FROM lake')).toHaveLength(1);
  expect(await troubles()).toContainEqual(expect.stringContaining(file));
  await deployment.rows('audit', '--repair');
  expect(await running.stop()).toMatchObject({ status: 0 });
  await deployment.expectDetections(feeds.servable().filter(({ sha1 }) => sha1 !== 'not a hash'));
});
