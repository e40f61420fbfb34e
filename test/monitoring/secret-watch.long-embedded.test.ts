import { readFileSync, writeFileSync } from 'node:fs';
import { Agent, request } from 'undici';
import { expect, onTestFinished, test } from 'vitest';
import { report, reportedFile } from '../support/events.js';
import { deployFamily } from '../support/feed.js';
import { certificate } from '../support/network.js';
import { expectAfter, REFUSED, RENEWED, secretFile } from '../support/secrets.js';

test('tokens and the certificate are renewed while callbacks keep coming, and bad ones are refused', async () => {
  const [first, second, expired] = await Promise.all([
    certificate(),
    certificate(),
    certificate({ notBeforeDate: new Date(0), notAfterDate: new Date(1e9) }),
  ]);
  const deployment = await deployFamily({ own: true });
  const { config, spawnRun, sql } = deployment;
  config.sources = {
    worker_callback: { token: [secretFile(config, 'new', 'long-enough-token-one'), secretFile(config, 'old', '')] },
  };
  config.server = {
    ...config.server,
    tls: first.files,
    api_tokens: [secretFile(config, 'api', 'long-enough-api-one')],
    health_listen: '127.0.0.1:0',
  };
  const running = await spawnRun();
  function trusting(...certificates) {
    const agent = new Agent({ connect: { ca: certificates.map(({ cert }) => cert) }, pipelining: 0 });
    onTestFinished(() => agent.destroy());
    return async (path, token, body) => {
      const answer = await request(running.url + path, {
        dispatcher: agent,
        method: body ? 'POST' : 'GET',
        headers: { authorization: `Bearer ${token}` },
        body,
      });
      return answer.body.dump().then(() => answer.statusCode);
    };
  }
  const call = trusting(first, second);
  let [sent, token, isSending] = [0, 'long-enough-token-one', true];
  const callBack = (given) => call('/callbacks/w', given, JSON.stringify(report(++sent, [reportedFile(sent)])));
  const statuses = new Set();
  const sending = (async () => {
    while (isSending) statuses.add(await callBack(token));
  })();

  const CALLBACK = 'sources.worker_callback';
  await expectAfter(running, () => secretFile(config, 'old', 'long-enough-token-one'), RENEWED, CALLBACK);
  await expectAfter(running, () => secretFile(config, 'new', 'long-enough-token-two'), RENEWED, CALLBACK);
  token = 'long-enough-token-two';
  await expectAfter(running, () => secretFile(config, 'old', ''), RENEWED, CALLBACK);
  await expectAfter(running, () => secretFile(config, 'new', ''), 'The config cannot be read again, so the old secrets stay');
  expect(await call('/callbacks/w', 'long-enough-token-one', '{}')).toBe(401);

  await expectAfter(
    running,
    () => (secretFile(config, 'new', 'long-enough-token-two'), writeFileSync(first.files.cert, second.cert)),
    REFUSED,
    'server',
  );
  const install =
    ({ cert, key }) =>
    () => (writeFileSync(first.files.cert, cert), writeFileSync(first.files.key, key));
  await expectAfter(running, install(expired), REFUSED, 'server');
  const { health_url } = running.logs().find((line) => line.health_url);
  const refused = async () => /^threatweir_secrets_refused (\d)/m.exec(await (await fetch(`${health_url}/metrics`)).text())[1];
  expect([await trusting(first)('/v1/findings', 'long-enough-api-one'), await refused()]).toEqual([200, '1']);
  await expectAfter(running, install(second), RENEWED, 'server');
  await expectAfter(running, () => secretFile(config, 'api', 'long-enough-api-two'), RENEWED, 'server');
  const onlyNew = trusting(second);
  expect([
    await onlyNew('/v1/findings', 'long-enough-api-one'),
    await onlyNew('/v1/findings', 'long-enough-api-two'),
    await refused(),
  ]).toEqual([401, 200, '0']);
  await expectAfter(running, () => running.signal('SIGHUP'), 'Reading the secrets again');

  isSending = false;
  await sending;
  const { status, stderr } = await running.stop();
  expect([status, [...statuses], stderr.match(/(token|api)-(one|two)|PRIVATE KEY/g)]).toEqual([0, [200], null]);
  expect(await sql('SELECT count(*) FROM worker_tasks')).toEqual([{ count: sent }]);
});

test('a password is taken once the other end accepts it, and never goes to another address', async () => {
  const deployment = await deployFamily({ schedule: '* * * * * *' });
  const { config, simulator, arrive, sql, faults } = deployment;
  const receiver = await simulator.addReceiver('splunk_hec');
  config.destinations = [{ name: 'siem', ...receiver.settings, token: secretFile(config, 'hec', 'not-yet-right') }];
  config.cloud.password = secretFile(config, 'password', simulator.credentials.password);
  const running = await deployment.run();
  async function expectArrivals(count) {
    arrive(5);
    await expect.poll(() => sql('SELECT count(*) FROM detections')).toEqual([{ count }]);
  }
  await expectAfter(running, () => secretFile(config, 'password', 'second-password'), REFUSED, 'cloud');
  await expectArrivals(5);

  simulator.credentials.password = 'second-password';
  await expectAfter(running, () => secretFile(config, 'hec', receiver.settings.token), RENEWED, 'cloud', 'destinations[siem]');
  await expectArrivals(10);
  await expect.poll(() => receiver.held('indicator')).toHaveLength(10);

  const file = `${config.data_dir}/threatweir.yaml`;
  const moved = readFileSync(file, 'utf8')
    .replace(config.cloud.url, receiver.server.url)
    .replace('${file:password}', 'third-password');
  await expectAfter(
    running,
    () => writeFileSync(file, moved),
    'The config has changed in more than its secrets. That part takes a restart',
  );
  faults.add({ status: 500, body: 'not-a-secret second-password' });
  await expectArrivals(15);
  expect(running.stderr).toContain('[redacted] [redacted]');
});
