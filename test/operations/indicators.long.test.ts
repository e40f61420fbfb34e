import { hash } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { listAll } from '../../src/backends/objects/objects.js';
import { deploy } from '../support/deployment.js';

const [md5, sha1, sha256] = ['md5', 'sha1', 'sha256'].map((type) => hash(type, 'a'));

async function operator(more = {}) {
  const deployment = await deploy({}, more);
  const run = (...args) => deployment.command(['indicators', ...args]);
  async function ok(...args) {
    const { status, stdout, stderr } = await run(...args);
    expect(status, stdout + stderr).toBe(0);
    return stdout + stderr;
  }
  function file(content) {
    const path = join(deployment.config.data_dir, 'advisory');
    writeFileSync(path, content);
    return path;
  }
  const listed = async (...args) => (await deployment.rows('indicators', 'list', ...args)).map(({ value }) => value).sort();
  const lookUp = async (value) => (await deployment.rows('lookup', value))[0];
  const archived = () => deployment.withBackends(async ({ objects }) => (await listAll(objects, 'raw/')).length);
  return { ...deployment, run, ok, file, listed, lookUp, archived };
}

const failed = (status, text) => ({ status, stderr: expect.stringContaining(text) });

test('values are added for all or none, are in force at once, and come back by a replay', async () => {
  const { run, ok, rows, sql, listed, lookUp, command } = await operator({
    feeds: [{ name: 'isac', type: 'list', url: 'list.txt' }],
  });
  expect(await run('add', 'a.example', 'a.exe', '--source', 'adv')).toMatchObject(failed(2, '"a.exe" is not a hash'));
  expect(await run('add', 'a.example', '10.0.0.1', '--source', 'adv')).toMatchObject(failed(1, 'It has private addresses'));
  expect(await run('add', 'a.example', '--source', 'ISAC')).toMatchObject(failed(2, 'is a feed in the config'));
  expect(await run('add', 'a.example', '--source', 'workers')).toMatchObject(failed(2, 'built-in source'));
  expect(await listed()).toEqual([]);

  const flags = ['--verdict', 'suspicious', '--family', 'Alpha', '--tlp', 'green', '--reason', 'Seen', '--author', 'ann'];
  expect(await ok('add', 'hxxp://b[.]example/x', 'A.example', '--source', 'adv', ...flags)).toContain(
    'Took 1 URL, 1 domain: 2 new',
  );
  await ok('add', '192.0.2.0/24', '--source', 'other', '--expires', '2d');
  expect(await lookUp('www.a.example')).toMatchObject({
    active: true,
    verdict: 'suspicious',
    families: ['Alpha'],
    sources: ['adv'],
  });
  expect(await rows('indicators', 'list', '--type', 'domain')).toMatchObject([{ author: 'ann', tlp: 'GREEN', expires_at: null }]);
  expect(await listed('--source', 'other')).toEqual(['192.0.2.0/24']);
  expect(await listed('--family', 'alpha')).toHaveLength(2);
  expect(await ok('list', '--limit', '2')).toContain('These are the first 2');
  expect(await ok('list', '--source', 'typo')).toContain('The sources with listings are: adv, other.');

  await ok('remove', 'a.example', '--source', 'adv');
  await sql('DELETE FROM threatweir.listings');
  expect(await command(['replay'])).toMatchObject({ status: 0 });
  await command(['run', '--once', '--roles', 'sinks']);
  expect(await listed()).toEqual(['192.0.2.0/24', 'http://b.example/x']);
});

test('an import says what it took, records what it refused, and writes nothing the second time', async () => {
  const { run, ok, file, sql, rows, listed, archived, command } = await operator();
  await rows('allow', 'add', 'good.example', '--reason', 'Ours');
  const text =
    'Indicator;Note\r\nwww.good.example;caf\xe9\r\n192.168.0.1;x\r\nbad\x1b[2J;x\r\nb[.]example;x\r\nhttp://c.example/\xe9;x\r\n';
  const args = ['import', file(Buffer.from(text, 'latin1')), '--source', 'adv', '--expires', '30d'];
  const before = await archived();
  const [planned, unwritten, done] = [await ok(...args, '--dry-run'), await archived(), await ok(...args)];
  expect(unwritten).toBe(before);
  expect(planned).toContain('Would take 2 domains: 2 new, 0 changed, 0 unchanged. Could not use 2. Refused 1.');
  for (const output of [planned, done]) {
    expect(output).toMatch(/3 +refused +192.168.0.1 +It has private addresses.\n +4 +unusable/);
    expect(output).toContain('1 value is on the allow-list, and will not be active: "www.good.example"');
    expect(output).not.toContain('\x1b');
  }
  expect(await sql('SELECT stream, payload FROM threatweir.dead_letters')).toEqual([{ stream: 'adv', payload: '192.168.0.1' }]);
  const written = await archived();
  expect(await ok(...args)).toContain('0 new, 0 changed, 2 unchanged');
  expect(await archived()).toBe(written);

  await rows('allow', 'add', '192.0.2.0/24', md5, '--reason', 'Ours');
  const others = file(`ip,md5,sha1\n192.0.2.1,,\n,${md5},${sha1}\n198.51.100.1,,`);
  expect(await ok('import', others, '--source', 'adv', '--dry-run')).toContain('2 values are on the allow-list');

  expect(await command(['indicators', 'import', '-', '--source', 'adv'], { input: 'd.example' })).toMatchObject({ status: 0 });
  expect(await listed()).toEqual(['b.example', 'd.example', 'www.good.example']);
  for (const content of ['', 'nothing here'])
    expect(await run('import', file(content), '--source', 'adv')).toMatchObject({ status: 1 });
  expect(await run('import', file('domain,ip\na.example,192.0.2.1'), '--source', 'adv')).toMatchObject(failed(2, '--column'));
});

test('what is marked TLP:RED or private stays out of exports, even if it is added again without its marking', async () => {
  const { ok, file, command } = await operator();
  const exported = async () => (await command(['export', '--format', 'csv'])).stdout.match(/\w\.example/g);
  await ok('import', file('domain,tlp\na.example,RED\nb.example,'), '--source', 'adv', '--tlp', 'clear');
  await ok('add', 'c.example', '--source', 'adv', '--private');
  await ok('add', 'a.example', 'c.example', '--source', 'adv', '--family', 'Alpha');
  expect(await exported()).toEqual(['b.example']);
  await ok('add', 'c.example', '--source', 'adv', '--tlp', 'amber');
  expect((await exported()).sort()).toEqual(['b.example', 'c.example']);
});

test("a value is removed in any spelling and under any entry, and other sources' listings stay", async () => {
  const { run, ok, file, listed, lookUp } = await operator();
  const bundle = (revoked) => {
    const patterns = [`file:hashes.MD5 = '${md5}'`, "url:value = 'http://a.example/%7Ex'", "domain-name:value = 'b.example'"];
    const objects = patterns.map((pattern, id) => ({ type: 'indicator', id: `indicator--${id}`, pattern: `[${pattern}]` }));
    return file(JSON.stringify({ type: 'bundle', objects: revoked ? [{ ...objects[2], revoked }] : objects }));
  };
  await ok('add', 'c.example', '--source', 'adv');
  await ok('import', bundle(false), '--source', 'adv');
  await ok('import', file(`md5,sha1,sha256\n${md5},${sha1},${sha256}`), '--source', 'other');
  expect(await ok('import', bundle(true), '--source', 'adv')).toContain('Removed 1');
  expect(await listed('--source', 'adv')).toEqual([md5, 'c.example', 'http://a.example/%7Ex']);

  expect(await run('remove', sha1, 'c.example', '--source', 'other')).toMatchObject(failed(1, 'It is listed by adv.'));
  expect(await ok('remove', sha256.toUpperCase(), 'hxxp://A[.]example/~x', '--source', 'adv')).toContain(
    'is still listed by other',
  );
  expect(await lookUp(md5)).toMatchObject({ active: true, sources: ['other'] });
  expect(await run('remove', md5, '--source', 'adv')).toMatchObject(failed(1, 'It is listed by other.'));

  expect(await ok('remove', '--all', '--source', 'other')).toContain('Removed 1 listing');
  expect(await run('remove', '--all', '--source', 'other')).toMatchObject(failed(1, 'The sources with listings are: adv.'));
  expect(await listed()).toEqual(['c.example']);
});

const bundleOf = (number, value, more) =>
  JSON.stringify({
    type: 'bundle',
    objects: [
      {
        ...{ type: 'indicator', id: `indicator--00000000-0000-4000-8000-00000000000${number}`, modified: '2026-01-01T00:00:00Z' },
        ...{ pattern: `[domain-name:value = '${value}']`, ...more },
      },
    ],
  });

test("a marking holds for all of a source's listings of a value, by whatever route and in whatever order they came", async () => {
  const { ok, file, command } = await operator();
  const [own, exported] = [['--source', 'case'], async () => (await command(['export', '--format', 'csv'])).stdout];
  await ok('add', 'before.example', md5, ...own, '--tlp', 'red');
  for (const content of [bundleOf(1, 'before.example'), bundleOf(2, 'after.example'), `md5,sha256\n${md5},${sha256}\n`])
    await ok('import', file(content), ...own);
  expect((await exported()).match(/^\w+,[^,]+/gm)).toEqual(['type,value', 'domain,after.example']);
  await ok('add', 'after.example', ...own, '--private');
  expect(await exported()).not.toContain('after.example');
});

test('an older version of a STIX indicator does not undo its revocation, and an expired listing can be removed', async () => {
  const { run, ok, file, listed, lookUp, archived } = await operator();
  const revoked = { revoked: true, modified: '2026-02-01T00:00:00Z' };
  const take = (...parts) => run('import', file(bundleOf(...parts)), '--source', 'isac');
  await take(1, 'a.example');
  for (const [number, value] of [
    [1, 'a.example'],
    [2, 'b.example'],
  ]) {
    await take(number, value, revoked);
    expect((await take(number, value)).stdout).toContain('A later version');
  }
  const before = await archived();
  await take(2, 'b.example', revoked);
  expect([await listed(), await archived()]).toEqual([[], before]);

  await take(3, 'c.example', { valid_until: '2026-01-02T00:00:00Z' });
  await ok('add', 'c.example', '--source', 'other', '--verdict', 'suspicious');
  await ok('remove', 'c.example', '--source', 'isac');
  expect(await lookUp('c.example')).toMatchObject({ verdict: 'suspicious', sources: ['other'] });
});
