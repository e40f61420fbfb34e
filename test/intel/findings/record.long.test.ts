import { expect, test } from 'vitest';
import { deployFamily } from '../../support/feed.js';
import { file } from '../../support/intel.js';
import { ask } from '../../support/http.js';

async function deployed(more) {
  const deployment = await deployFamily({ workers: 1, sources: { worker_tasks: {} }, ...more });
  const { fleet, feeds, clock } = deployment;
  return Object.assign(deployment, {
    pass: (number, given) =>
      fleet.workers[0].add({ submitted: clock.now() - 60, hashes: file(number), classification: 1, ...given }),
    list(...numbers) {
      for (const number of numbers) feeds.family('Examplebot').add(clock.now() + 1, { fields: file(number) });
      clock.advance(120);
    },
  });
}

test('findings are events in the order in which they were found, and a replay repeats none', async () => {
  const { pass, list, runOnce, rows, sql, lake, command, run } = await deployed();
  pass(1, { customData: { ticket: 7 }, fileName: 'a.docx' });
  pass(2);
  await runOnce();
  list(2);
  await runOnce();
  list(1);
  await runOnce();
  const all = await rows('findings', 'list');
  expect(all).toMatchObject([
    { sha1: file(2).sha1 },
    {
      ...file(1),
      custom_data: { ticket: 7 },
      file_path: expect.stringContaining('a.docx'),
      families: ['Examplebot'],
      evidence: [{ source: 'family_feed' }],
    },
  ]);
  expect(await rows('findings', 'list', '--after', String(all[0].cursor))).toEqual([all[1]]);
  expect(await lake('findings', 'SELECT sha1 FROM lake ORDER BY cursor')).toEqual(all.map(({ sha1 }) => ({ sha1 })));
  expect(await command(['findings', 'list', '--after', 'yesterday'])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('not a cursor'),
  });

  await sql('DROP SCHEMA threatweir CASCADE');
  await rows('replay');
  await runOnce();
  expect(await rows('findings', 'list')).toEqual(all);
  await rows('audit');

  const { url } = await run('--roles', 'server');
  const get = async (path) => (await ask(url + path)).text();
  expect(JSON.parse(await get(`/v1/findings?after=${all[0].cursor}`))).toEqual({ results: [all[1]] });
  expect(await get('/metrics')).toContain('threatweir_findings 2');
});

test('a finding that its writer has yet to store holds back the later ones, until any process stores it', async () => {
  const { pass, list, runOnce, rows, sql } = await deployed();
  for (const number of [1, 2, 3]) pass(number);
  list(1, 2, 3);
  await runOnce();
  const all = await rows('findings', 'list');
  await sql(
    `WITH taken AS (DELETE FROM findings WHERE cursor = $1 RETURNING *)
     INSERT INTO finding_outbox SELECT cursor, task_key, file_key,
       replace((to_jsonb(taken) - '{event_id,schema_version,observed_at,raw_ref,ingested_at}'::text[])::text, '+00:00', 'Z') FROM taken`,
    [all[1].cursor],
  );
  expect(await rows('findings', 'list')).toEqual([all[0]]);
  await runOnce();
  expect(await rows('findings', 'list')).toEqual(all);
});
