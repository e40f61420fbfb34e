import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { deploy } from '../support/deployment.js';

const sha1s = Array.from({ length: 150 }, (_, index) => String(index).padStart(40, 'a'));
const [md5, sha256, unknown, forbidden] = ['b'.repeat(32), 'c'.repeat(64), '0'.repeat(40), 'f'.repeat(32)];

/** The rows of a command that did not do all that it was asked to. */
function rowsOfFailed({ status, stdout }) {
  expect(status).toBe(1);
  return JSON.parse(stdout);
}

test('hashes in any mix are deleted in batches, only with consent, and each outcome is printed and recorded', async () => {
  const { simulator, cloud, config, command, runOnce, sql, lake } = await deploy({});
  const file = join(config.data_dir, 'hashes.txt');
  writeFileSync(file, `\ufeff# to go\r\n${sha1s.join('\r\n')}\r\n"${md5}", ${unknown};${forbidden}\r\n`);
  const args = ['samples', 'delete', sha256.toUpperCase(), 'nonsense', md5, '--file', file];
  expect(rowsOfFailed(await command([...args, '--dry-run', '--format', 'json'])).slice(0, 2)).toMatchObject([
    { hash: sha256, hash_type: 'sha256', outcome: 'would be sent' },
    { outcome: 'invalid' },
  ]);
  expect(await command(args)).toMatchObject({ status: 2, stderr: expect.stringMatching(/Delete 154 sample.*--yes/) });
  expect(await command([...args, '--yes', '--on', '2020-01-01'])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('in the future. To delete now, leave --on out.'),
  });
  config.clout = {};
  expect(await command([...args, '--dry-run'])).toMatchObject({
    status: 2,
    stdout: '',
    stderr: expect.stringContaining('clout: unknown key'),
  });
  delete config.clout;
  expect(cloud.requests).toEqual([]);

  const outcomes = {
    [sha256]: 'deleted',
    nonsense: 'invalid',
    [md5]: 'deleted',
    ...Object.fromEntries(sha1s.map((hash) => [hash, 'deleted'])),
    [unknown]: 'unknown',
    [forbidden]: 'forbidden',
  };
  const byHash = (found) => Object.fromEntries(found.map(({ hash, outcome }) => [hash, outcome]));
  expect(byHash(rowsOfFailed(await command([...args, '--yes', '--format', 'json'])))).toEqual(outcomes);
  expect([simulator.samples.deleted.size, cloud.requests.map(({ url }) => url.includes('bulk_query'))]).toEqual([
    152,
    [true, true, true, true],
  ]);
  await runOnce();
  const recorded = [await sql('SELECT * FROM sample_deletions'), await lake('sample_deletions', 'SELECT * FROM lake')];
  expect(recorded.map((found) => [found.length, byHash(found)])).toEqual([
    [155, outcomes],
    [155, outcomes],
  ]);
});

test('one hash uses the single endpoint, and a deletion whose answer is lost is not sent again', async () => {
  const { simulator, cloud, faults, command, runOnce, sql } = await deploy({}, { cloud: { format: 'xml' } });
  faults.add({ status: 429 });
  const piped = await command(['samples', 'delete', '--yes', '--on', '2099-01-01', '--format', 'csv'], { input: `${md5}\n` });
  expect([piped.status, piped.stdout, cloud.requests.at(-1).url]).toEqual([
    0,
    `hash,hash_type,outcome,detail\n${md5},md5,deleted,\n`,
    expect.stringContaining(`/query/md5/${md5}?`),
  ]);
  expect(simulator.samples.deleted.get(md5)).toBe(Date.UTC(2099, 0) / 1000);
  const tried = async (hash) => rowsOfFailed(await command(['samples', 'delete', '-y', hash, '--format', 'json']));
  expect([await tried(unknown), await tried(forbidden)]).toMatchObject([[{ outcome: 'unknown' }], [{ outcome: 'forbidden' }]]);

  faults.add({ body: '{"errors": [{"message": "rate limit"}]}' });
  expect(await command(['samples', 'delete', '-y', sha256])).toMatchObject({
    status: 1,
    stdout: expect.stringContaining('failed'),
  });

  cloud.requests.length = 0;
  faults.add({ after: 1, damage: 'cut' });
  const { status, stdout } = await command(['samples', 'delete', '-y', '--format', 'json', ...sha1s, sha256]);
  const printed = JSON.parse(stdout).map(({ outcome }) => outcome);
  expect([status, cloud.requests.length, printed[99], printed[100], printed[150]]).toEqual([
    1,
    2,
    'deleted',
    'failed',
    'not sent',
  ]);
  await runOnce();
  expect(
    await sql("SELECT count(*) FILTER (WHERE outcome = 'failed') AS failed, max(delete_on) AS delete_on FROM sample_deletions"),
  ).toEqual([{ failed: 51, delete_on: new Date('2099-01-01') }]);
});
