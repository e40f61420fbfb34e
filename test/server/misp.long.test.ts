import { hash } from 'node:crypto';
import { expect, test, vi } from 'vitest';
import { expectSameKeys } from '../support/deployment.js';
import { deployDestinations, listings } from '../support/destinations.js';
import { mispFollower } from '../support/followers.js';
import { file, iso, pages } from '../support/intel.js';
import { ask } from '../support/http.js';

async function follower(deployment) {
  const { url } = await deployment.run('--roles', 'server');
  const pull = mispFollower();
  return { get: (name) => ask(`${url}/v1/misp/${name}`), pull: () => pull(url), events: pull.events };
}

const hashesOf = (...numbers) => numbers.flatMap((number) => Object.values(file(number))).sort();

test('an indicator stays in its event, and stops being to_ids when it is allowed, turns benign or expires', async () => {
  const deployment = await deployDestinations();
  const { learn } = deployment;
  const seen = { first_seen_on: Math.floor(Date.parse(iso(89)) / 1000) };
  await learn(pages.listed('Emotet', { ...file(1), ...seen }), pages.listed('Emotet', { ...file(2), ...seen }, 88));
  await learn(pages.listed('Emotet', file(3)), pages.url('http://a.example/', 'malicious'), pages.analysed('worker-9', 5, 3));
  const { pull, events, get } = await follower(deployment);
  expect(await pull()).toEqual([...hashesOf(1, 2, 3), 'http://a.example/'].sort());
  const titles = () =>
    Object.values(events)
      .map(({ info }) => info.split(',')[0])
      .sort();
  expect(titles()).toEqual(['Emotet', 'Emotet', 'Other URLs']);

  await learn(
    pages.listed('Earlier in the alphabet', file(3), 40),
    pages.allowed(file(3).md5),
    pages.url('http://a.example/', 'known', 0.5),
  );
  expect(await pull()).toEqual(hashesOf(1, 2));
  vi.useFakeTimers({ toFake: ['Date'], shouldAdvanceTime: true, now: Date.now() + 3 * 86_400_000 });
  expect(await pull()).toEqual(hashesOf(1));
  await learn(pages.allowed(file(3).md5, null, 'remove'));
  expect([await pull(), titles()]).toEqual([hashesOf(1, 3), ['Emotet', 'Emotet', 'Other URLs']]);

  vi.setSystemTime(Date.now() + 31 * 86_400_000);
  const uuids = Object.keys(await (await get('manifest.json')).json());
  const lines = (await (await get('hashes.csv')).text())
    .trim()
    .split('\n')
    .map((line) => line.split(','));
  expect(lines.map(([md5]) => md5).sort()).toEqual(
    hashesOf(1, 3)
      .map((value) => hash('md5', value))
      .sort(),
  );
  expect([...new Set(lines.map(([, uuid]) => uuid))].sort()).toEqual(uuids.sort());
  for (const name of ['x.json', `${'0'.repeat(8)}-0000-0000-0000-${'0'.repeat(12)}.json`])
    expect((await get(name)).status).toBe(404);
});

test('an event of several pages is served whole', async () => {
  const deployment = await deployDestinations();
  await deployment.learn(...listings(2700), pages.url('http://a.example/', 'malicious'));
  const { pull } = await follower(deployment);
  const wanted = [...hashesOf(...Array.from({ length: 2700 }, (_, index) => 100 + index)), 'http://a.example/'];
  await expect.poll(async () => (await pull()).length).toBe(wanted.length);
  expectSameKeys('MISP', await pull(), wanted);
});
