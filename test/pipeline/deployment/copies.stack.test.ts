// Staging is made from production, and is left with some of production's backends.
import { expect, test } from 'vitest';
import { addMonths, firstDayOf, thisMonth } from '../../../src/core/calendar.js';
import { populateAccount } from '../../../src/simulator/populate.js';
import { copyArchive, copyDatabase, dropDatabase } from '../../support/accidents.js';
import { freshBackends } from '../../support/backends.js';
import { deploy } from '../../support/deployment.js';
import { deployDestinations, news } from '../../support/destinations.js';
import { deployFamily } from '../../support/feed.js';
import { buildRelease } from '../../release/build.js';
import { RELEASES } from '../../release/releases.js';
import { installation } from '../../release/installation.js';
import { switchedLine } from '../../support/network.js';
import { simulate } from '../../support/simulator.js';

async function deployProduction() {
  const production = await deployDestinations();
  production.siem = await production.add('elasticsearch');
  production.arrive(5);
  await production.runOnce();
  news(production.siem);
  production.allowed = (await production.sql('SELECT sha1 FROM detections'))[0].sha1;
  return production;
}

/** The commands of a deployment with production's config, but for `own`. */
function staging({ config }, own) {
  const { launch, ...commands } = installation({ ...config, ...own });
  async function expectRefusal(args, ...words) {
    const { status, stderr } = await launch(...args).ended;
    expect(status, stderr).toBe(1);
    for (const word of words) expect(stderr).toContain(word);
  }
  return { ...commands, expectRefusal };
}

const allowing = ({ allowed }) => ['allow', 'add', allowed, '--reason', 'Only in staging'];

/** Production has replayed nothing, has nothing of staging's, and goes on. */
async function expectUntouched(production) {
  expect(news(production.siem)).toEqual([]);
  production.arrive(5);
  await production.runOnce();
  await production.expectComplete();
  expect([await production.rows('allow', 'list'), await production.sql('SELECT FROM replays')]).toEqual([[], []]);
  expect(await production.expectAsExported(production.siem)).toBe(10);
}

test.each(['a copy of the bucket', 'an empty bucket'])(
  "a dump with %s is refused until it is adopted, and then gets none of production's topics or outputs",
  async (bucket) => {
    const production = await deployProduction();
    const { config, simulator } = production;
    config.intel = { indicator_topic: `${config.kafka.topic_prefix}-indicators` };
    await production.runOnce();
    const own = await freshBackends();
    const copied = { postgres: await copyDatabase(config), s3: own.s3 };
    if (bucket.includes('copy')) await copyArchive(config, own);

    for (const args of [['run', '--once'], allowing(production), ['adopt', '--yes']])
      await staging(production, copied).expectRefusal(args, 'threatweir adopt --copy', 'threatweir adopt --moved');
    await staging(production, copied).expectRefusal(['adopt', '--copy'], 'kafka.topic_prefix');
    await staging(production, { ...copied, postgres: config.postgres, kafka: own.kafka }).expectRefusal(
      ['adopt', '--copy'],
      'database of its own',
    );

    const apart = { ...copied, kafka: own.kafka };
    await staging(production, apart).output('adopt', '--copy');
    await staging(production, apart).output(...allowing(production));
    await staging(production, copied).expectRefusal(['run', '--once'], 'belongs to the deployment');
    await staging(production, { ...apart, destinations: [] }).expectRefusal(['run', '--once'], 'intel.indicator_topic');
    // Neither another name nor another index for the findings makes it another receiver.
    const renamed = [{ ...config.destinations[0], name: 'renamed', findings_index: 'other' }];
    await staging(production, { ...apart, intel: {}, destinations: renamed }).expectRefusal(['run', '--once'], 'renamed');

    const ownSiem = await simulator.addReceiver('elasticsearch');
    const adopted = staging(production, { ...apart, intel: {}, destinations: [{ name: 'siem', ...ownSiem.settings }] });
    await adopted.output('run', '--once');
    expect(ownSiem.held('indicator')).toHaveLength(4);
    const ids = await Promise.all([adopted, production].map(({ rows }) => rows('query', 'SELECT id FROM deployments')));
    expect(new Set(ids.flat().map(({ id }) => id)).size).toBe(2);
    await expectUntouched(production);
  },
);

test("a dump is refused production's bucket, whether production is running or stopped", async () => {
  const production = await deployProduction();
  const { config, run } = production;
  const copied = { postgres: await copyDatabase(config), kafka: (await freshBackends()).kafka };
  const copy = staging(production, copied);
  for (const args of [['run', '--once'], allowing(production)])
    await copy.expectRefusal(args, 'is held by the database', 'adopt --copy');
  await copy.expectRefusal(['adopt', '--copy'], 'object store of its own');
  expect(await copy.rows('status')).toContainEqual(
    expect.objectContaining({ state: 'failing', detail: expect.stringContaining('is held by') }),
  );

  // A running production keeps its archive even from one who says that it has moved.
  config.takeover = '20s';
  const running = await run();
  await copy.expectRefusal(['adopt', '--moved'], 'is held by the database', 'is running');
  expect(await running.stop()).toMatchObject({ status: 0 });
  await expectUntouched(production);
});

test('a database that is restored at a new address goes on by itself once the old one is gone', async () => {
  const production = await deployProduction();
  const { config } = production;
  const restored = await copyDatabase(config);
  production.arrive(5);
  await production.runOnce();
  await dropDatabase(config);
  Object.assign(config.postgres, restored);
  production.arrive(5);
  await production.runOnce();
  await production.expectComplete();

  // Another way to the same database and the same bucket is no copy.
  config.postgres.url = (await switchedLine(config.postgres.url)).url;
  config.s3.endpoint = (await switchedLine(config.s3.endpoint)).url;
  await production.runOnce();
});

test('a month is not billed again under another account name, or against another tenant', async () => {
  const month = addMonths(thisMonth(), -1);
  const deployment = await deploy(
    { usage: { start: firstDayOf(month), users: ['u/example/soc'] } },
    { cloud: { rate_limits: { management: 1000, usage: 10_000 } } },
  );
  const { config, simulator, command } = deployment;
  populateAccount(simulator);
  await deployment.runOnce();
  const close = ['billing', 'close', '--month', month, '--yes'];
  expect(await command(close)).toMatchObject({ status: 0 });

  const renamed = staging(deployment, { cloud: { ...config.cloud, account: 'renamed' } });
  for (const args of [['run', '--once'], close, ['adopt', '--moved'], ['adopt', '--yes']])
    await renamed.expectRefusal(args, 'cloud.account', '"default"');
  await renamed.expectRefusal(['billing', 'report', '--month', month], 'closed under another account name');
  const other = (await simulate()).settings;
  for (const change of [{ url: other.url }, { username: 'u/another/user' }])
    await staging(deployment, { cloud: { ...config.cloud, ...change } }).expectRefusal(
      ['run', '--once'],
      'another tenant',
      'adopt --moved',
    );

  config.cloud.url = (await switchedLine(config.cloud.url)).url;
  expect(await command(['adopt', '--moved'])).toMatchObject({ status: 0 });
  await deployment.runOnce();
  expect(await deployment.sql('SELECT DISTINCT account FROM billing_statements')).toEqual([{ account: 'default' }]);
});

test('staging on this version harms no production that is still on the last release', async () => {
  const { config, arrive, sql } = await deployFamily({ blank: true });
  const production = installation(config, await buildRelease(RELEASES.at(-1)));
  arrive(5);
  await production.output('run', '--once');
  const own = await freshBackends();
  const [dump, migrations] = [await copyDatabase(config), await sql('SELECT name FROM migrations')];
  arrive(5);
  await production.output('run', '--once');
  const empty = await freshBackends();
  await copyArchive(config, own);
  for (const kept of [
    { s3: own.s3, kafka: own.kafka },
    { postgres: dump, kafka: own.kafka },
    { postgres: dump, s3: empty.s3, kafka: own.kafka, cloud: { ...config.cloud, username: 'another' } },
  ])
    await staging({ config }, kept).expectRefusal(['run', '--once'], 'adopt --copy');
  await staging({ config }, { kafka: own.kafka }).expectRefusal(['adopt', '--copy'], 'object store of its own');
  await staging({ config }, { s3: own.s3 }).expectRefusal(['adopt', '--copy'], 'kafka.topic_prefix');
  await staging({ config }, { s3: own.s3, kafka: own.kafka }).expectRefusal(['adopt', '--yes'], 'adopt --copy');
  expect(await sql('SELECT name FROM migrations')).toEqual(migrations);
  await production.output('run', '--once');
  await staging({ config }, {}).output('run', '--once');
  expect(await sql('SELECT FROM replays')).toEqual([]);
});
