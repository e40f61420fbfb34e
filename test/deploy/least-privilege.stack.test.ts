import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import kafkajs from 'kafkajs';
import { expect, onTestFinished, test, vi } from 'vitest';
import { S3Objects } from '../../src/backends/objects/s3.js';
import { populateAccount } from '../../src/simulator/populate.js';
import { VIEWS } from '../../src/views/index.js';
import { asAdministrator, stack, uniqueName, withKafkaAdmin } from '../support/backends.js';
import { deployFamily } from '../support/feed.js';
import { file } from '../support/intel.js';
import { identityProvider } from '../support/logins.js';
import { otherClient } from '../support/postgres.js';
import { expectAfter, REFUSED, RENEWED, secretFile } from '../support/secrets.js';

const { AclOperationTypes, AclPermissionTypes, AclResourceTypes, ResourcePatternTypes } = kafkajs;

/** Grants what the example's script would have Kafka's own tool grant. */
function grantAcls(principal, prefix) {
  const script = 'examples/least-privilege/kafka-acls.sh';
  const calls = execFileSync('bash', [script, principal, prefix], {
    env: { ...process.env, KAFKA_ACLS: 'echo' },
    encoding: 'utf8',
  });
  const text = { type: 'string' };
  const options = {
    add: { type: 'boolean' },
    cluster: { type: 'boolean' },
    operation: { ...text, multiple: true },
    topic: text,
    group: text,
    'allow-principal': text,
    'resource-pattern-type': text,
  };
  const acl = calls
    .trim()
    .split('\n')
    .flatMap((call) => {
      const { values } = parseArgs({ args: call.split(' '), options });
      return values.operation.map((operation) => ({
        resourceType: AclResourceTypes[values.topic ? 'TOPIC' : values.group ? 'GROUP' : 'CLUSTER'],
        resourceName: values.topic ?? values.group ?? 'kafka-cluster',
        resourcePatternType: ResourcePatternTypes[(values['resource-pattern-type'] ?? 'literal').toUpperCase()],
        principal: values['allow-principal'],
        host: '*',
        operation: AclOperationTypes[operation.replace(/\B[A-Z]/g, '_$&').toUpperCase()],
        permissionType: AclPermissionTypes.ALLOW,
      }));
    });
  return withKafkaAdmin(async (admin) => {
    await admin.createAcls({ acl });
    // The broker learns of them a moment after its controller.
    await expect.poll(async () => (await admin.describeAcls(acl.at(-1))).resources).toHaveLength(1);
  });
}

test("the pipeline runs with only the examples' grants and ACLs, by OAUTHBEARER, through a change of every password", async () => {
  // Roles belong to the whole server, so the test's have names of their own. They are dropped last, once their database is gone.
  const name = uniqueName();
  const roles = ['migration', 'pipeline', 'analyst'].map((role) => `${name}_${role}`);
  onTestFinished(() => asAdministrator(`DROP ROLE IF EXISTS ${roles.join(', ')}, ${name}_master`));
  const often = { schedule: '* * * * * *' };
  const sources = {
    url_notifications: often,
    url_reports: often,
    usage: { start: '2d' },
    account: {},
    worker_tasks: often,
    worker_telemetry: {},
  };
  const deployment = await deployFamily({
    ...often,
    blank: true,
    sources,
    workers: 1,
    retention: '100d',
    cloud: { rate_limits: { management: 1000 } },
  });
  const { config, simulator, command, rows, arrive, sql, fleet, now } = deployment;
  populateAccount(simulator);
  simulator.notifications.timeline.scatter(20, now - 3000, now - 100);
  fleet.workers[0].add({ submitted: now - 60 });
  const { url } = config.postgres;
  const as = (role, password = 'first') => url.replace(/\/\/.*@/, `//${name}_${role}${password && `:${password}`}@`);
  const administrator = await otherClient(url);
  // The master user of RDS is no superuser. It would lose its password if it inherited `rds_iam` from one of the roles.
  await administrator(`CREATE ROLE ${name}_master LOGIN CREATEROLE PASSWORD 'first'`);
  await administrator(`ALTER DATABASE ${/\w+$/.exec(url)} OWNER TO ${name}_master`);
  const master = await otherClient(as('master'));
  async function grant() {
    await master(readFileSync('examples/least-privilege/postgres-roles.sql', 'utf8').replaceAll('threatweir_', `${name}_`));
    expect(await master(`SELECT role FROM unnest('{${roles}}'::name[]) AS role WHERE pg_has_role(role, 'USAGE')`)).toEqual([]);
  }
  await administrator(`REVOKE ALL ON DATABASE ${/\w+$/.exec(url)} FROM PUBLIC`);
  await grant();
  for (const role of roles) await master(`ALTER ROLE ${role} PASSWORD 'first'`);

  const provider = await identityProvider(name);
  const sasl = { ...provider.sasl, client_secret: secretFile(config, 'client', provider.secret) };
  config.kafka = { ...config.kafka, brokers: [stack.KAFKA_TLS_BROKER], ssl: { ca: stack.KAFKA_CA }, sasl };
  config.s3 = { ...config.s3, secret_access_key: secretFile(config, 's3', config.s3.secret_access_key) };
  config.destinations = [{ name: 'siem', ...(await simulator.addReceiver('elasticsearch')).settings }];
  const pipeline = { url: as('pipeline', ''), password: secretFile(config, 'postgres', 'first') };
  config.postgres = pipeline;
  expect(await command(['run', '--once'])).toMatchObject({ status: 1, stderr: expect.stringContaining('threatweir migrate') });
  config.postgres = { url: as('migration') };
  expect(await command(['migrate'])).toMatchObject({ status: 0 });
  config.postgres = pipeline;
  await grant();
  expect(await command(['run', '--once'])).toMatchObject({ status: 1, stderr: expect.stringContaining('Allow this user') });
  await grantAcls(`User:${name}`, config.kafka.topic_prefix);

  // The broker ends a session when its token does.
  provider.seconds = 15;
  const running = await deployment.run();
  async function expectArrivals(count) {
    arrive(10);
    await expect.poll(() => sql('SELECT count(*) FROM detections')).toEqual([{ count }]);
  }
  await expectArrivals(10);
  const change = (text) => () => ['postgres', 'client', 's3'].forEach((one) => secretFile(config, one, text));
  await expectAfter(running, change('second/@pass word'), REFUSED, 'postgres', 'kafka', 's3');
  await expectArrivals(20);
  await administrator(`ALTER ROLE ${name}_pipeline PASSWORD 'second/@pass word'`);
  provider.secret = 'second/@pass word';
  await expectAfter(running, () => secretFile(config, 's3', stack.AWS_SECRET_ACCESS_KEY), RENEWED, 'postgres', 'kafka');
  await administrator(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '${name}_pipeline'`);
  const { issued } = provider;
  await expect.poll(() => provider.issued).toBeGreaterThan(issued + 1);
  await expectArrivals(30);
  await rows('allow', 'add', file(1).sha1, '--reason', 'ours');
  expect(await running.stop()).toMatchObject({
    status: 0,
    stderr: expect.not.stringMatching(/permission denied|authoriz|second\/@/i),
  });

  provider.seconds = 3600;
  for (const args of [['run', '--once'], ['replay'], ['audit', '--repair'], ['lake', 'compact'], ['doctor'], ['status']])
    await rows(...args);
  await deployment.expectDetections();

  const analyst = await otherClient(as('analyst'));
  for (const view of [...Object.keys(VIEWS), 'detections']) await analyst(`SELECT * FROM ${view} LIMIT 1`);
  for (const statement of [
    'SELECT FROM streams',
    'SELECT FROM billing_statements',
    'DELETE FROM detections',
    'DELETE FROM open_gaps',
    'CREATE TEMP TABLE t ()',
  ])
    await expect(analyst(statement), statement).rejects.toThrow('permission denied');
  await expect(
    (await otherClient(as('pipeline', encodeURIComponent('second/@pass word'))))('DROP TABLE threatweir.gaps'),
  ).rejects.toThrow('must be owner');
});

test("the example's IAM policy lets the pipeline delete whatever it deletes, and nothing of the archive", async () => {
  const { Statement } = JSON.parse(readFileSync('examples/least-privilege/iam-policy.json', 'utf8'));
  const deletable = Statement.find(({ Action }) => Action === 's3:DeleteObject').Resource.map(
    (arn) => /PREFIX\/(\w+)\//.exec(arn)[1],
  );
  const { arrive, runOnce, keys, rows } = await deployFamily();
  const deleted = vi.spyOn(S3Objects.prototype, 'delete');
  arrive();
  await runOnce();
  for (const args of [['doctor'], ['lake', 'compact'], ['audit', '--repair']]) await rows(...args);
  const folders = new Set(deleted.mock.calls.map(([key]) => key.split('/')[0]));
  expect([
    [...folders].filter((folder) => !deletable.includes(folder)),
    folders.has('pending'),
    deletable.includes('raw'),
  ]).toEqual([[], true, false]);
  expect(await keys('raw/')).not.toEqual([]);
  const { Rules } = JSON.parse(readFileSync('examples/least-privilege/bucket-lifecycle.json', 'utf8'));
  expect(Rules.filter(({ Expiration }) => Expiration?.Days ?? Expiration?.Date)).toEqual([]);
  // Glacier bills a smaller object as if it had 128 kB.
  expect(Rules.filter(({ Transitions }) => Transitions)).toMatchObject([{ Filter: { And: { ObjectSizeGreaterThan: 131_072 } } }]);
});
