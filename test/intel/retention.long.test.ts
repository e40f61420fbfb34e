import { expect, test } from 'vitest';
import { publishPages } from '../support/archive.js';
import { deployDestinations, exportedRows, listedNow } from '../support/destinations.js';
import { file, pages } from '../support/intel.js';

test('retention changes no verdict, match or finding, also in a database that is rebuilt', async () => {
  const deployment = await deployDestinations({ retention: '90d' });
  const { runOnce, rows, sql, command } = deployment;
  const passed = (number) => {
    const page = pages.analysed('worker-9', number, 1, 120);
    return { ...page, observed_at: new Date(Date.now() - 120 * 86_400_000).toISOString() };
  };
  await publishPages(deployment, pages.listed('Emotet', file(1), 120), pages.analysed('worker-9', 1, 1, 1), passed(2), passed(3));
  const counts = 'SELECT (SELECT count(*) FROM detections) AS detections, (SELECT count(*) FROM worker_tasks) AS tasks';
  for (const [number, before] of [
    [2, () => runOnce()],
    [3, () => sql('DROP SCHEMA threatweir CASCADE')],
  ]) {
    await before();
    await runOnce();
    expect(await sql(counts)).toEqual([{ detections: number - 2, tasks: 1 }]);
    expect(await rows('lookup', file(1).md5)).toMatchObject([{ verdict: 'malicious', families: ['Emotet'] }]);
    expect(await command(['enrich', '--include-inactive'], { input: file(1).sha256 })).toMatchObject({
      stderr: expect.stringMatching(/^(?![^]*retention)[^]*1 matched/),
    });
    await publishPages(deployment, listedNow('Qakbot', number));
    await runOnce();
    const findings = (await rows('findings', 'list')).filter(({ sha1 }) => sha1 === file(number).sha1);
    expect(findings).toMatchObject([
      { task_id: number, worker: 'worker-9', file_name: expect.any(String), families: ['Qakbot'] },
    ]);
  }
  expect(await rows('audit')).not.toEqual([]);
});

test('allowing one spelling of a URL allows the others, also those that are reported later', async () => {
  const deployment = await deployDestinations();
  const { learn, rows } = deployment;
  const stored = ['http://a.example/two%20words', 'http://b.example/in#step', 'http://a.example/two words'];
  for (const value of [stored[2], 'http://b.example/in']) await rows('allow', 'add', value, '--reason', 'ours');
  await learn(...stored.map((url) => pages.url(url, 'malicious')));
  expect(await exportedRows(deployment)).toEqual([]);
  expect(await rows('lookup', ...stored)).toMatchObject(stored.map(() => ({ verdict: 'known', allowed: { reason: 'ours' } })));
  await rows('allow', 'remove', stored[0]);
  expect((await exportedRows(deployment)).map(({ value }) => value).sort()).toEqual([stored[2], stored[0]]);
});
