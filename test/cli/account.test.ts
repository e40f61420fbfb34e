import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { populateAccount } from '../../src/simulator/populate.js';
import { deploy } from '../support/deployment.js';

async function company() {
  const deployment = await deploy({}, { log_level: 'debug', wire_names: { envelope: 'rl' }, simulator: { envelope: 'rl' } });
  populateAccount(deployment.simulator);
  const words = (line) => ['account', ...line.split(' ')];
  return {
    ...deployment,
    management: deployment.simulator.management,
    account: (line) => deployment.rows(...words(line)),
    attempt: (line) => deployment.command(words(line)),
  };
}

test('users, limits and alerts are listed and changed', async () => {
  const { account, management, cloud } = await company();
  expect(await account('company')).toEqual([{ name: 'example', user_count: 7 }]);
  expect(await account('licences')).toMatchObject([
    { strain: 'PRODUCTS', id: 1 },
    { strain: 'BUNDLE', id: 1 },
  ]);
  const username = 'u/example/team/new';
  expect(await account('users create team/new --email a@example.com,b@example.com --yes')).toEqual([
    { username, password: management.passwords[0] },
  ]);
  expect(await account(`users update ${username} --description Changed`)).toMatchObject([
    { description: 'Changed', enabled: true },
  ]);
  expect(await account(`users disable ${username}`)).toMatchObject([{ enabled: false }]);
  await account(`users enable ${username}`);
  expect(await account(`users show ${username}`)).toMatchObject([
    { enabled: true, email_addresses: ['a@example.com', 'b@example.com'] },
  ]);
  expect(await account(`users reset-password ${username} --yes --old-expires 2999-01-01`)).toEqual([
    { username, password: management.passwords[1] },
  ]);
  expect(await account('users list')).toHaveLength(8);

  expect(await account(`limits create --strain BUNDLE --licence 1 --users ${username} --unlimited`)).toMatchObject([
    { id: 2, is_unlimited: true },
  ]);
  expect(await account('limits update 2 --limit 50')).toMatchObject([{ is_unlimited: false, limit: 50 }]);
  expect(await account(`limits list --user ${username}`)).toMatchObject([{ id: 2 }]);
  await account('limits delete 1 --yes');
  expect(await account('limits list')).toMatchObject([{ id: 2 }]);
  await account('alerts set TCA-0207-URL --email a@example.com --thresholds 50,90');
  expect(await account('alerts list')).toMatchObject([{}, { product_id: 'TCA-0207-URL', thresholds: [50, 90], enabled: true }]);
  expect(cloud.requests.filter(({ status }) => status >= 300)).toEqual([]);
});

test('what breaks a documented rule is not sent', async () => {
  const { attempt, cloud } = await company();
  for (const [line, reason] of [
    ['users create myTester --email a@example.com --yes', 'must not contain test'],
    ['users create ann/ --email a@example.com --yes', 'letters and digits'],
    ['limits create --strain BUNDLE --licence 1 --users x --unlimited --limit 5', 'cannot be unlimited'],
    ['users create ann --email a@example.com', '--yes'],
    ['limits update 1', 'nothing is to be changed'],
    ['limits delete 1', '--yes'],
    ['alerts set TCA-0101 --email a@example.com --thresholds 50,101', '1 to 100'],
    ['alerts set TCA-0102 --email a@example.com --thresholds 50', 'must be one of'],
  ])
    expect(await attempt(line)).toMatchObject({ status: 2, stderr: expect.stringContaining(reason) });
  expect(cloud.requests).toEqual([]);
});

test('a write is repeated only after a rate limit, and a password goes to standard output alone', async () => {
  const { attempt, faults, cloud, management, config } = await company();
  faults.add({ body: '{"errors": [{"message": "Rate limit exceeded"}]}' });
  const created = await attempt('users create ann --email a@example.com --yes');
  expect(created.stdout.split(management.passwords[0])).toHaveLength(2);
  expect(created.stderr).not.toContain('made-up-');

  for (const fault of [{ status: 503 }, { damage: 'reset' }, { body: '{"rl": {"password": "made-up-and-cut' }]) {
    const before = cloud.requests.length;
    faults.add(fault);
    const { status, stderr } = await attempt('users reset-password u/example/ann --yes');
    expect([status, cloud.requests.length - before]).toEqual([1, 1]);
    expect(stderr).toContain('may have been made');
    expect(stderr).not.toContain('made-up-');
  }
  expect(existsSync(join(config.data_dir, 'objects'))).toBe(false);
});
