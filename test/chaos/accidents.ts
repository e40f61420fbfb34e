// What operators do to the backends. These faults come between the rounds of the others, because most need the replicas stopped.
import { expect } from 'vitest';
import { sleep } from '../../src/core/retry.js';
import {
  backUpDatabase,
  copyArchive,
  copyDatabase,
  createTopic,
  deleteTopic,
  expireMessages,
  skipToEnd,
} from '../support/accidents.js';
import { freshBackends, uniqueName } from '../support/backends.js';
import { simulate } from '../support/simulator.js';
import { lane } from './faults.js';

/** Kills every replica, has `accident` happen, and starts them again. */
async function whileStopped(campaign, accident) {
  const { replicas, config } = campaign;
  await Promise.all(replicas.map((replica) => replica.stop('SIGKILL')));
  await accident();
  for (const replica of replicas) {
    await replica.configure(config);
    replica.start();
  }
  await campaign.started();
}

/** Runs commands with other settings, as another deployment or a careless operator would. */
async function withSettings({ config }, settings, work) {
  const own = { ...config };
  Object.assign(config, settings);
  await work().finally(() => Object.assign(config, own));
}

const leaveUnread = ({ deployment }) => deployment.command(['run', '--once', '--roles', 'sources']);

/** Open gaps fail `status --check` anyway, so the failure must be that of a backend or of the audit. */
async function expectStatusToKnow({ deployment }) {
  const { status, stdout } = await deployment.command(['status', '--check', '--format', 'json']);
  const knows = JSON.parse(stdout).some(
    ({ name, state }) => ['agreement', 'verified up to', 'audit'].includes(name) && ['warning', 'failing'].includes(state),
  );
  expect({ status, knows }, `status --check passes while data is missing: ${stdout}`).toEqual({ status: 1, knows: true });
}

async function expectRefusal({ deployment }, ...args) {
  expect(await deployment.command(args)).toMatchObject({ status: 1, stderr: expect.stringContaining('threatweir adopt') });
}

/** An accident that loses messages which the sinks have not read. */
const losingUnread = (accident) => (campaign) =>
  whileStopped(campaign, async () => {
    await leaveUnread(campaign);
    await accident(campaign);
    await expectStatusToKnow(campaign);
  });

async function restoreDatabase(campaign) {
  const { config, deployment, dice, until } = campaign;
  const restore = await backUpDatabase(config);
  const serial = async () => (await deployment.sql("SELECT stored_serial FROM deployments WHERE scope = ''"))[0].stored_serial;
  const backedUp = await serial();
  await sleep(dice.between(3000, 6000));
  await until('writes after the backup', async () => (await serial()) > backedUp + 1, 500);
  await whileStopped(campaign, () => restore().then(() => expectStatusToKnow(campaign)));
}

/** The topic is there again before any process looks, and the new one's offsets start from zero. */
const replaceTopic = losingUnread(async ({ config }) => {
  await deleteTopic(config);
  await expect.poll(() => createTopic(config)).toBe(true);
});

const moveToKafka = (campaign) =>
  whileStopped(campaign, async () => {
    await withSettings(campaign, { kafka: undefined }, () => leaveUnread(campaign));
    await expectStatusToKnow(campaign);
  });

async function startSecondDeployment(campaign) {
  const second = { ...(await freshBackends()), kafka: campaign.config.kafka };
  await withSettings(campaign, second, () => expectRefusal(campaign, 'run', '--once'));
}

/** Its lake must get every event that it fetches, though Postgres has them all from the first account. */
async function runSecondAccount(campaign) {
  const { config, deployment } = campaign;
  const { kafka, s3 } = await freshBackends();
  const second = {
    kafka,
    s3,
    cloud: { ...config.cloud, account: uniqueName(), retries: 20 },
    sources: { family_feed: config.sources.family_feed },
    feeds: [],
    destinations: [],
  };
  const [{ count }] = await deployment.sql('SELECT count(*) FROM detections');
  // The feed cannot be paged within its last minute, so a full page that ends there leaves the rest to the next poll.
  campaign.simulator.clock.advance(120);
  await withSettings(campaign, second, async () => {
    await deployment.runOnce();
    const rows = await deployment.rows('audit');
    expect(rows.reduce((sum, { lake }) => sum + lake, 0)).toBeGreaterThanOrEqual(count);
  });
}

const changeS3Prefix = (campaign) =>
  withSettings(campaign, { s3: { ...campaign.config.s3, prefix: uniqueName() } }, () =>
    expectRefusal(campaign, 'backfill', 'family_feed', '--from', '1d', '--to', '1h'),
  );

/** The raw object is put back afterwards, as from a backup, so that the campaign can still end complete. */
const retryWithoutRawObject = (campaign) =>
  whileStopped(campaign, async () => {
    const { config, deployment, witness } = campaign;
    const objects = (work) => deployment.withBackends((backends) => work(backends.objects));
    await leaveUnread(campaign);
    const [{ key }] = await deployment.sql(
      "SELECT max(key) AS key FROM unaudited_objects WHERE scope = '' AND key ~ 'family_feed'",
    );
    const body = await objects((store) => store.get(key));
    witness.causedGaps.push(({ reason, subject }) => subject === key || reason === 'offsets_expired');
    await objects((store) => store.delete(key));
    await expireMessages(config);
    await deployment.command(['run', '--once', '--roles', 'sinks']);
    const retry = (source) => deployment.command(['gaps', 'retry', '--all', '--source', source]);
    expect(await retry('topics')).toMatchObject({ status: 1, stdout: expect.not.stringContaining('recovered') });
    await expectStatusToKnow(campaign);
    await objects((store) => store.put(key, body));
    for (const source of ['audit', 'topics'])
      expect(await retry(source)).toMatchObject({ status: 0, stdout: expect.stringContaining('recovered') });
  });

/** Staging is made from a dump while production runs, and is tried with each of production's backends in turn. */
async function makeStaging(campaign) {
  const { config, deployment } = campaign;
  const own = await freshBackends();
  const staging = { ...own, postgres: await copyDatabase(config) };
  const [{ sha1 }] = await deployment.sql('SELECT sha1 FROM detections LIMIT 1');
  const allowing = ['allow', 'add', sha1, '--reason', 'Only in staging'];
  await withSettings(campaign, { ...staging, s3: config.s3 }, async () => {
    for (const args of [['run', '--once'], allowing]) await expectRefusal(campaign, ...args);
  });
  await copyArchive(config, own, 'deployment/');
  await withSettings(campaign, { ...staging, kafka: config.kafka }, async () => {
    for (const args of [['run', '--once'], allowing]) await expectRefusal(campaign, ...args);
    expect(await deployment.command(['adopt', '--copy'])).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('topic_prefix'),
    });
  });
  await withSettings(campaign, staging, async () => {
    expect(await deployment.command(['adopt', '--copy'])).toMatchObject({ status: 0 });
    await deployment.rows(...allowing);
    await expectRefusal(campaign, 'run', '--once');
  });
  expect(await deployment.rows('allow', 'list')).toEqual([]);
}

async function renameAccount(campaign) {
  await withSettings(campaign, { cloud: { ...campaign.config.cloud, account: 'renamed' } }, async () => {
    const { status, stderr } = await campaign.deployment.command(['run', '--once']);
    expect([status, stderr]).toEqual([1, expect.stringContaining('Change it back')]);
  });
}

async function changeTenant(campaign) {
  const { url } = (await simulate()).settings;
  await withSettings(campaign, { cloud: { ...campaign.config.cloud, url } }, () => expectRefusal(campaign, 'run', '--once'));
}

export const ACCIDENTS = lane({
  'a gap is retried without its raw object': retryWithoutRawObject,
  'Postgres is restored from a backup': restoreDatabase,
  "a second deployment takes the first one's topics": startSecondDeployment,
  'a topic is replaced by an empty one': replaceTopic,
  's3.prefix is changed for a backfill': changeS3Prefix,
  'the groups are reset to the end': losingUnread(({ config }) => skipToEnd(config)),
  'a topic is deleted under the replicas': ({ config, dice }) =>
    deleteTopic(config, dice.pick(['detections', 'worker_tasks', 'url_analyses'])),
  'the topics move from the database to Kafka': moveToKafka,
  'topic_prefix is changed': losingUnread(({ config }) => void (config.kafka.topic_prefix += 'x')),
  "staging is left with production's bucket, topics or SIEM": makeStaging,
  'cloud.account is renamed': renameAccount,
  'cloud.url is pointed at another tenant': changeTenant,
  'a second account shares the database': runSecondAccount,
});
