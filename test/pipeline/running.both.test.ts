import { request } from 'undici';
import { expect, test } from 'vitest';
import { DAY } from '../../src/core/time.js';
import { deploy } from '../support/deployment.js';
import { API_TOKEN } from '../support/http.js';

async function get(url, headers = { authorization: `Bearer ${API_TOKEN}` }) {
  const { statusCode, body } = await request(url, { headers });
  return { status: statusCode, text: await body.text() };
}

test('while run is running it polls on its schedule, and status, query, doctor and the server answer', async () => {
  const deployment = await deploy(
    { family_feed: { families: ['Examplebot'], schedule: '* * * * * *' } },
    { lake: { flush_age: '500ms' }, takeover: '20s' },
  );
  const { feeds, clock, now } = deployment;
  feeds.family('Examplebot').add(now - DAY, { count: 1001 });
  feeds.family('Examplebot').add(now - 500, { fields: { sha1: '' } });
  const running = await deployment.run();
  const count = async () => (await deployment.rows('query', 'SELECT count(*) FROM threatweir.detections'))[0].count;
  await expect.poll(count).toBe(1000);

  feeds.family('Examplebot').add(now + 5, { count: 7, fields: { sha256: '-' } });
  clock.advance(100);
  await expect.poll(count).toBe(1007);
  // Nothing but its age flushes the lake here.
  await expect.poll(async () => (await deployment.lake('detections', 'SELECT sha1 FROM lake')).length).toBe(1007);
  await expect
    .poll(() => deployment.rows('status'))
    .toMatchObject([
      { part: 'family_feed', name: 'Examplebot', records: 1016, position: expect.any(String) },
      { part: 'sink', name: 'postgres', lag: 0 },
      { part: 'sink', name: 'lake', lag: 0 },
      { part: 'tables', name: 'all' },
      ...['database', 'objects', 'agreement'].map((name) => ({ part: 'backend', name, state: 'ok' })),
      { part: 'audit' },
      { part: 'gaps', name: 'family_feed', records: 1 },
      { part: 'dead_letters', name: 'family_feed', records: 1 },
    ]);
  expect((await deployment.rows('doctor')).map(({ check, state }) => `${check} ${state}`)).toEqual([
    'database ok',
    'topics ok',
    'objects ok',
    'family_feed ok',
  ]);
  expect(await deployment.command(['query', 'DELETE FROM detections'])).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('read-only'),
  });

  expect([(await get(`${running.url}/healthz`)).status, (await get(`${running.url}/readyz`)).status]).toEqual([200, 200]);
  deployment.faults.add({ times: 1e6, status: 403 });
  const metrics = async () => (await get(`${running.url}/metrics`)).text;
  await expect.poll(metrics).toContain('threatweir_stream_failing{source="family_feed",stream="Examplebot"} 1');
  const text = await metrics();
  for (const line of [
    'threatweir_records_published_total{source="family_feed",kind="detections"} 1007',
    'threatweir_records_written_total{sink="lake",kind="detections"} 1007',
    'threatweir_requests_total{group="feed",outcome="200"}',
    'threatweir_errors_total{component="family_feed",code="forbidden"}',
    'threatweir_cursor_age_seconds{source="family_feed",stream="Examplebot"}',
    'threatweir_consumer_lag{sink="postgres",kind="detections"} 0',
    'threatweir_bad_fields_total{source="family_feed"} 7',
    'threatweir_gaps{source="family_feed"} 1',
    'threatweir_gaps{source="findings"} 0',
    'threatweir_dead_letters{source="family_feed"} 1',
  ]) {
    expect(text).toContain(line);
  }

  const { status, stdout, stderr } = await running.stop();
  expect([status, stdout]).toEqual([0, '']);
  expect(
    stderr
      .trimEnd()
      .split('\n')
      .filter((line) => !line.startsWith('{"level":')),
  ).toEqual([]);
});

test('with tokens, only the health checks answer without one', async () => {
  const api_tokens = ['opens-everything', { name: 'siem', token: 'opens-only-intel', scopes: ['intel'] }];
  const { url } = await (await deploy({}, { server: { listen: '127.0.0.1:0', api_tokens } })).run('--roles', 'server');
  const statusOf = async (path, authorization) => (await get(url + path, { authorization })).status;
  expect([await statusOf('/healthz'), await statusOf('/readyz'), await statusOf('/metrics'), await statusOf('/absent')]).toEqual([
    200, 200, 401, 401,
  ]);
  expect(await statusOf('/metrics', 'Bearer wrong')).toBe(401);
  expect(await statusOf('/metrics', 'Bearer opens-only-intel')).toBe(403);
  expect(await statusOf('/metrics', 'Bearer opens-everything')).toBe(200);
  expect(await statusOf('/metrics', `Basic ${btoa('anyone:opens-everything')}`)).toBe(200);
});
