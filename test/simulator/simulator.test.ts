import { fetch } from 'undici';
import { expect, test } from 'vitest';
import { DAY, HOUR } from '../../src/core/time.js';
import { populate } from '../../src/simulator/populate.js';
import { simulate } from '../support/simulator.js';

test('the feed refuses what its documents say that it refuses, and cuts a page off', async () => {
  const { settings, feeds, now } = await simulate();
  feeds.family('Examplebot').add(now - DAY, { count: 1200 });
  const headers = { authorization: `Basic ${btoa(`${settings.username}:${settings.password}`)}` };
  const get = (rest) =>
    fetch(`${settings.url}/api/feed/malware/detection/family/v2/index/family_name/search/Examplebot/from/${rest}`, { headers });
  const statuses = (...all) => Promise.all(all.map(async (rest) => (await get(rest)).status));
  const valid = `timestamp/${now - 2 * DAY}`;
  expect(
    await statuses(
      `timestamp/${now - 60}`,
      `timestamp/${now - 365 * DAY}`,
      `utc/${new Date((now - DAY) * 1000).toISOString().slice(0, 19)}`,
    ),
  ).toEqual([200, 200, 200]);
  expect(
    await statuses(
      `timestamp/${now - 59}`,
      `timestamp/${now - 365 * DAY - 1}`,
      `${valid}?count=0`,
      `${valid}?count=1001`,
      `${valid}?count=1.5`,
    ),
  ).toEqual([400, 400, 400, 400, 400]);
  expect(await (await get(valid)).text()).toMatch(/^<\?xml/);
  expect(feeds.served()).toHaveLength(100);
  const { feed } = (await (await get(`${valid}?format=json&count=1000`)).json()).root;
  expect([feed.entries.length, feed.time_range.to, feeds.served().length]).toEqual([1000, now - DAY, 1000]);
});

test('a seed fixes the data', async () => {
  async function dataOf(seed) {
    const { simulator, clock, feeds } = await simulate({ seed });
    clock.freeze(1_767_225_600);
    populate(simulator, { families: ['Examplebot'], days: 1, perHour: 5 });
    return feeds.servable();
  }
  expect(await dataOf(7)).toEqual(await dataOf(7));
  expect(await dataOf(7)).not.toEqual(await dataOf(8));
});

test('scattered entries have the same ties and delays at any time of day', async () => {
  async function shapeAt(now) {
    const family = (await simulate()).feeds.family('Examplebot');
    family.scatter(600, now - HOUR, now, HOUR);
    return [...family.visible(0, Infinity)].map(({ recordOn, visibleAt }) => [recordOn - now, visibleAt - now]);
  }
  expect(await shapeAt(1_767_225_601)).toEqual(await shapeAt(1_767_225_600));
});
