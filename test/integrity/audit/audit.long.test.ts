import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parquetMetadata } from 'hyparquet';
import { expect, test, vi } from 'vitest';
import { DirectoryObjects } from '../../../src/backends/objects/directory.js';
import { S3Objects } from '../../../src/backends/objects/s3.js';
import { isoTime } from '../../../src/core/time.js';
import { parseRawKey } from '../../../src/pipeline/publishing/archive.js';
import { stack, temporaryDirectory } from '../../support/backends.js';
import { deployFamily } from '../../support/feed.js';
import { scrapeUntil } from '../../support/http.js';

const ROLLING = { audit: { settle: '1s' }, lake: { flush_age: '100ms' } };

async function deployed(more) {
  const deployment = await deployFamily(more);
  deployment.arrive();
  await deployment.runOnce();
  return deployment;
}

async function zeroSomeBytes({ keys, objects }) {
  const [file] = await keys('lake/detections/');
  const damaged = await objects((store) => store.get(file));
  damaged.fill(0, damaged.length >> 2, (damaged.length >> 2) + 200);
  await objects((store) => store.put(file, damaged));
  return { file, damaged };
}

const verifiedOf = async ({ rows }) => Date.parse((await rows('status')).find(({ part }) => part === 'audit').position) / 1000;
const timeOfLast = async ({ keys }) => parseRawKey((await keys('raw/family_feed/')).at(-1)).time;

test('audit names the columns that were changed by hand, status knows of it, and a repair restores them', async () => {
  const deployment = await deployed();
  const { sql, command, rows, troubles } = deployment;
  const contents = () => sql("SELECT to_jsonb(detections) - 'ingested_at' FROM detections ORDER BY event_id");
  const before = await contents();
  const changes = ['sample_size = sample_size + 1', "observed_at = '2001-01-01'", "raw_ref = 'mine'", `extra = '{"a": 1}'`];
  for (const [offset, change] of changes.entries())
    await sql(
      `UPDATE detections SET ${change} WHERE event_id = (SELECT event_id FROM detections ORDER BY 1 OFFSET ${offset} LIMIT 1)`,
    );
  for (const range of [[], ['--since', '1h']]) {
    const { status, stdout } = await command(['audit', ...range]);
    expect([status, stdout]).toEqual([1, expect.stringContaining('4 differences')]);
    for (const change of changes) expect(stdout).toContain(`Postgres differs from the archive in ${change.split(' ')[0]}`);
  }
  expect(await troubles()).toEqual([expect.stringContaining('audit --repair')]);
  await rows('audit', '--repair');
  expect(await contents()).toEqual(before);
  await deployment.expectComplete();
});

test('a repair sets a damaged lake file aside, and restores all its events, also from outside the range', async () => {
  const deployment = await deployFamily();
  const { command, rows, objects, arriveUnread } = deployment;
  await arriveUnread();
  const since = (await timeOfLast(deployment)) + 1;
  await expect.poll(() => Date.now() / 1000).toBeGreaterThan(since);
  await arriveUnread();
  await deployment.runOnce();
  const { file, damaged } = await zeroSomeBytes(deployment);
  expect(await command(['audit'])).toMatchObject({ status: 1, stdout: expect.stringContaining(`${file}: cannot be read`) });
  await rows('audit', '--repair', '--since', isoTime(since));
  expect(await objects((store) => store.get(`quarantine/${file}`))).toEqual(damaged);
  await deployment.expectComplete();
});

test('none of the rows of a lake file count if only its last row group is damaged', async () => {
  const deployment = await deployFamily();
  const { command, rows, objects, keys } = deployment;
  for (let page = 0; page < 3; page++) deployment.arrive(700);
  await deployment.runOnce();
  const regrouped = join(temporaryDirectory(), 'regrouped.parquet');
  await deployment.lake(
    'detections',
    `COPY (SELECT * EXCLUDE (dt) FROM lake) TO '${regrouped}' (COMPRESSION zstd, ROW_GROUP_SIZE 2048)`,
  );
  const body = readFileSync(regrouped);
  const [, { columns }] = parquetMetadata(new Uint8Array(body).buffer).row_groups;
  const at = Number(columns[0].meta_data.data_page_offset);
  const [file, ...others] = await keys('lake/detections/');
  await deployment.deleteObjects(others);
  await objects((store) => store.put(file, body.fill(0, at, at + 200)));
  expect((await command(['audit'])).stdout).toMatch(/^family_feed +\S+ +2100 +2100 +0 /m);
  await rows('audit', '--repair');
  await deployment.expectComplete();
});

test('a lake file with other values is replaced, unless the archive can no longer replace it', async () => {
  const deployment = await deployed();
  const { command, rows, objects, keys } = deployment;
  const [file] = await keys('lake/detections/');
  const edited = join(temporaryDirectory(), 'edited.parquet');
  await deployment.lake(
    'detections',
    `COPY (SELECT * EXCLUDE (dt) REPLACE (7 AS sample_size) FROM lake) TO '${edited}' (COMPRESSION gzip)`,
  );
  await objects((store) => store.put(file, readFileSync(edited)));
  expect((await command(['audit'])).stdout).toContain(`the lake file ${file} differs from the archive in sample_size`);
  await rows('audit', '--repair');
  expect(await deployment.lake('detections', 'SELECT 1 FROM lake WHERE sample_size = 7')).toEqual([]);
  await deployment.expectComplete();

  const [mended] = await keys('lake/detections/');
  await objects(async (store) => store.put(mended.replace('.parquet', '2.parquet'), await store.get(mended)));
  await deployment.deleteObjects(await keys('raw/'));
  await deployment.expectRefusal(['audit', '--repair'], 'stays, because it holds events whose raw objects are lost');
  expect(await keys('lake/detections/')).toHaveLength(2);
});

test('a slice of the audit reads only its own raw objects and lake files', async ({ onTestFinished }) => {
  const deployment = await deployed();
  const { rows, keys, command } = deployment;
  const first = await timeOfLast(deployment);
  const older = [...(await keys('raw/')), ...(await keys('lake/'))];
  await expect.poll(() => Date.now() / 1000).toBeGreaterThan(first + 1);
  deployment.arrive(30);
  await deployment.runOnce();
  const newer = [...(await keys('raw/')), ...(await keys('lake/'))].filter((key) => !older.includes(key));

  const get = vi.spyOn((stack ? S3Objects : DirectoryObjects).prototype, 'get');
  onTestFinished(() => get.mockRestore());
  for (const [range, records, wanted] of [
    [['--until', isoTime(first)], 100, older],
    [['--since', isoTime(first + 1)], 30, newer],
  ]) {
    get.mockClear();
    expect(await rows('audit', ...range)).toMatchObject([{ records, postgres: records, lake: records, differences: 0 }]);
    expect(
      get.mock.calls
        .flat()
        .filter((key) => /^(raw|lake)/.test(key))
        .sort(),
    ).toEqual(wanted.sort());
  }
  expect(await command(['audit', '--since', '1d', '--until', '2d'])).toMatchObject({ status: 2 });
  expect(await command(['audit', '--until', '2d'])).toMatchObject({
    status: 1,
    stdout: expect.stringContaining('nothing was compared'),
  });
});

test('the rolling audit verifies what has settled, and restores what goes missing before or after that', async () => {
  const deployment = await deployed(ROLLING);
  const { sql, run, keys, deleteObjects, lake } = deployment;
  await sql('DELETE FROM detections WHERE event_id = (SELECT min(event_id) FROM detections)');
  const { url, logged } = await run();
  await logged('The audit restored missing events');
  const last = await timeOfLast(deployment);
  await expect.poll(() => verifiedOf(deployment)).toBeGreaterThan(last);
  await deployment.expectComplete();
  const metrics = await scrapeUntil(url, /^threatweir_healthy 1$/m);
  expect(Number(/^threatweir_verified_until_seconds (\d+)/m.exec(metrics)[1])).toBeGreaterThan(last);

  await deleteObjects(await keys('lake/'));
  const recheckNow = () => sql('UPDATE deployments SET recheck_after = NULL');
  await expect.poll(() => recheckNow().then(() => lake('detections', 'SELECT 1 FROM lake'))).toHaveLength(100);
});

test('what the rolling audit cannot mend is a gap that holds back "verified up to", until it is repaired or accepted', async () => {
  const deployment = await deployed(ROLLING);
  const { sql, rows, keys, command, troubles } = deployment;
  const [changed] = await keys('raw/');
  await sql('UPDATE detections SET sample_size = 7');
  await deployment.arriveUnread(10);
  const lost = (await keys('raw/')).at(-1);
  await deployment.deleteObjects([lost]);
  const settled = parseRawKey(lost).time + 2;
  await expect.poll(() => Date.now() / 1000).toBeGreaterThan(settled);

  await deployment.expectRefusal(['run', '--once'], 'cannot be mended automatically');
  expect((await rows('gaps', 'list')).map(({ subject }) => subject).sort()).toEqual([changed, lost]);
  expect([await verifiedOf(deployment), await troubles()]).toEqual([
    parseRawKey(changed).time,
    expect.arrayContaining([expect.stringContaining('audit --repair')]),
  ]);

  expect(await command(['audit', '--repair'])).toMatchObject({ status: 1 });
  expect(await command(['gaps', 'retry', '--all'])).toMatchObject({ status: 1, stdout: expect.stringContaining('it is gone') });
  expect(await rows('gaps', 'list')).toMatchObject([{ subject: lost }]);
  await rows('gaps', 'acknowledge', '--all');
  await sql('UPDATE deployments SET recheck_after = NULL');
  await deployment.runOnce();
  expect(await verifiedOf(deployment)).toBeGreaterThan(parseRawKey(lost).time);
  await deployment.expectComplete();
});
