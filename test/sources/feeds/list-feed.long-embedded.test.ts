import { expect, test } from 'vitest';
import { deploy } from '../../support/deployment.js';
import { API_TOKEN } from '../../support/http.js';
import { deadPort } from '../../support/network.js';
import { expectAfter, REFUSED, RENEWED, secretFile } from '../../support/secrets.js';

const EVERY_SECOND = '* * * * * *';

const activeIn = async ({ sql }) =>
  (await sql('SELECT value FROM indicators WHERE active_until > now() ORDER BY value')).map(({ value }) => value);

test('a list is stored by its differences, and the stores agree with the archive', async () => {
  const { simulator, config, runOnce, rows, sql } = await deploy({});
  const { list, server, settings } = simulator.sharing;
  config.feeds = [{ name: 'block', ...settings.list, family: 'FauxRAT' }];
  list.set(['a.example', '192.0.2.0/24', 'hxxp://b[.]example/x', '10.0.0.1']);
  expect(await runOnce()).toMatchObject([{ source: 'feeds', records: 3, dead_letters: 1 }]);
  expect(await runOnce()).toMatchObject([{ records: 0, dead_letters: 0 }]);
  expect(server.requests.map(({ status }) => status)).toEqual([200, 304]);

  list.set(['10.0.0.1', 'c.example', 'hxxp://b[.]example/x', '192.0.2.0/24']);
  expect(await runOnce()).toMatchObject([{ records: 2, dead_letters: 0 }]);
  expect(await sql('SELECT value, families, sources FROM indicators WHERE active_until > now() ORDER BY value')).toEqual(
    ['192.0.2.0/24', 'c.example', 'http://b.example/x'].map((value) => ({ value, families: ['FauxRAT'], sources: ['block'] })),
  );
  const status = await rows('status', '--check');
  expect(status.filter(({ part }) => ['feeds', 'dead_letters'].includes(part))).toMatchObject([
    { name: 'block', state: 'ok' },
    { name: 'feeds', state: 'ok', records: 1, detail: expect.stringContaining('private') },
  ]);
  await rows('audit');

  // A replay needs no feed.
  await sql("DELETE FROM listings WHERE value = 'c.example'");
  await rows('replay');
  expect(await activeIn({ sql })).toHaveLength(3);
});

test('a failing feed shows in `status` and `doctor`, and the others go on by their own schedules, with renewed keys', async () => {
  const deployment = await deploy({});
  const { simulator, config, command } = deployment;
  const { list, settings } = simulator.sharing;
  list.set(['a.example']);
  config.feeds = [
    { name: 'down', type: 'list', url: await deadPort().then((port) => `http://127.0.0.1:${port}/`), retries: 0 },
    { name: 'block', ...settings.list, schedule: EVERY_SECOND, token: secretFile(config, 'key', settings.list.token) },
  ];
  const running = await deployment.run();
  await expect.poll(() => activeIn(deployment)).toEqual(['a.example']);
  const statesOf = async (name) =>
    Object.fromEntries(
      JSON.parse((await command([name, '--format', 'json'])).stdout).map((row) => [row.check ?? row.name, row.state]),
    );
  await expect.poll(() => statesOf('status')).toMatchObject({ down: 'failing', block: 'ok' });
  expect(await statesOf('doctor')).toMatchObject({ 'feed down': 'failing', 'feed block': 'ok' });

  await expectAfter(running, () => secretFile(config, 'key', 'a-wrong-key'), REFUSED, 'feeds[block]');
  simulator.sharing.token = 'the-next-key';
  await expectAfter(running, () => secretFile(config, 'key', 'the-next-key'), RENEWED, 'feeds[block]');
  list.set(['b.example']);
  await expect.poll(() => activeIn(deployment)).toEqual(['b.example']);
  expect((await running.stop()).stderr).not.toMatch(/a-wrong-key|the-next-key/);
});

test("two deployments that read each other's lists let a removed or expired indicator die", async () => {
  const both = [await deploy({}), await deploy({})];
  const ports = [await deadPort(), await deadPort()];
  for (const [index, { config }] of both.entries()) {
    const url = `http://127.0.0.1:${ports[1 - index]}/v1/export/edl?type=domain`;
    config.server.listen = `127.0.0.1:${ports[index]}`;
    config.feeds = [{ name: 'peer', type: 'list', url, token: API_TOKEN, schedule: EVERY_SECOND, retries: 0 }];
  }
  const running = await Promise.all(both.map((one) => one.run()));
  const [first, second] = both;
  const indicators = async (one, ...args) => expect(await one.command(['indicators', ...args])).toMatchObject({ status: 0 });
  const expectInBoth = (...values) => expect.poll(() => Promise.all(both.map(activeIn))).toEqual([values, values]);
  await indicators(first, 'add', 'expires.example', 'kept.example', 'removed.example', '--source', 'ours');
  await indicators(second, 'add', 'theirs.example', '--source', 'theirs');
  await expectInBoth('expires.example', 'kept.example', 'removed.example', 'theirs.example');

  await indicators(first, 'remove', 'removed.example', '--source', 'ours');
  await indicators(first, 'add', 'expires.example', '--source', 'ours', '--expires', '3s');
  await expectInBoth('kept.example', 'theirs.example');
  // This leaves the second's list empty.
  await indicators(second, 'remove', 'theirs.example', '--source', 'theirs');
  await expectInBoth('kept.example');
  await Promise.all(running.map((one) => one.stop()));
});
