// Late entries and wrong clocks, for both of the sources that are read by time.
import { describe, expect, onTestFinished, test } from 'vitest';
import { Cloud } from '../../src/api/cloud/cloud.js';
import { cloudOptions } from '../../src/api/options.js';
import { DAY, HOUR, isoTime, MINUTE } from '../../src/core/time.js';
import { SOURCES as TYPES } from '../../src/sources/index.js';
import { eventsOf } from '../../src/transforms/events.js';
import { silentLog } from '../support/backends.js';
import { deploy } from '../support/deployment.js';
import { ask } from '../support/http.js';
import { simulate } from '../support/simulator.js';

const SOURCES = [
  {
    source: 'family_feed',
    options: { families: ['Examplebot'] },
    stream: 'Examplebot',
    table: 'detections',
    query: 'a'.repeat(40),
    timelineOf: ({ feeds }) => feeds.family('Examplebot'),
    /** The requests of release 0.2.0 in the steady test, by the entries in an hour. */
    before: { 20: 57, 1500: 60 },
  },
  {
    source: 'url_notifications',
    options: {},
    stream: 'all',
    table: 'url_analyses',
    query: 'http://unheard-of.example/',
    timelineOf: ({ notifications }) => notifications.timeline,
    before: { 20: 58, 1500: 118 },
  },
];

describe.each(SOURCES)('$source', ({ source, options, stream, table, query, timelineOf, before }) => {
  async function deploySource() {
    const deployment = await deploy({ [source]: { ...options, start: '2d' } });
    const stored = async () => (await deployment.sql(`SELECT count(*) FROM ${table}`))[0].count;
    return { ...deployment, stored, timeline: timelineOf(deployment.simulator) };
  }

  test('entries that are up to a day late are stored and counted, and nothing is published twice', async () => {
    const { timeline, clock, now, runOnce, run, stored, sql } = await deploySource();
    timeline.scatter(50, now - DAY, now - HOUR);
    timeline.add(now - 2 * HOUR, { fields: { sha1: null, url: null } });
    for (const lateBy of [4 * MINUTE, 2 * HOUR, DAY]) timeline.add(now - lateBy + 30, { lateBy });
    expect(await runOnce()).toMatchObject([{ records: 50, dead_letters: 1 }]);
    clock.advance(5 * MINUTE);
    const running = await run();
    await expect.poll(stored).toBe(53);
    await expect
      .poll(async () => (await ask(`${running.url}/metrics`)).text())
      .toContain(`threatweir_late_records_total{source="${source}"} 3`);
    await running.stop();
    expect(await runOnce()).toMatchObject([{ records: 0, dead_letters: 0 }]);
    expect(await sql('SELECT FROM gaps')).toEqual([]);
  });

  test.each([5, 1500])('%i entries that wait for the sink are not taken for late ones', async (count) => {
    const { timeline, clock, now, rows, runOnce, stored, sql } = await deploySource();
    timeline.scatter(count, now - 20 * HOUR, now - 2 * HOUR);
    timeline.add(now - 22 * HOUR, { lateBy: 22 * HOUR + 7 * MINUTE });
    for (let poll = 0; poll < 2; poll++, clock.advance(5 * MINUTE)) await rows('run', '--once', '--roles', 'sources');
    await rows('run', '--once', '--roles', 'sinks');
    for (let poll = 0; poll < 2; poll++) await runOnce();
    expect([await stored(), await sql('SELECT records FROM streams')]).toEqual([count + 1, [{ records: count + 1 }]]);
  });

  test.each([HOUR, 30 * DAY, 400 * DAY])("nothing is lost after the service's clock was %i s ahead", async (ahead) => {
    const { timeline, clock, now, runOnce, stored, sql } = await deploySource();
    timeline.add(now - 100);
    await runOnce();
    clock.advance(ahead);
    await runOnce();
    clock.advance(-ahead);
    const span = Math.min(ahead / 2, 3 * DAY);
    timeline.scatter(20, now, now + span - 100);
    clock.advance(span);
    await runOnce();
    expect(await stored()).toBe(21);
    expect((await sql('SELECT position FROM streams'))[0].position / 1000).toBeLessThanOrEqual(clock.now());
  });

  test("a stream that began while the service's clock was ahead begins again", async () => {
    const { timeline, clock, now, runOnce, stored } = await deploySource();
    clock.advance(30 * DAY);
    await runOnce();
    clock.advance(-30 * DAY);
    timeline.add(now - 40 * HOUR);
    await runOnce();
    expect(await stored()).toBe(1);
  });

  test('a cursor of release 0.2.0, which has no sweep, goes on and gets one', async () => {
    const { timeline, now, runOnce, sql } = await deploySource();
    timeline.add(now - 3 * HOUR);
    await runOnce();
    await sql("UPDATE streams SET cursor = (cursor::jsonb - 'sweep')::json");
    for (const age of [2 * HOUR, 27 * HOUR]) timeline.add(now - age);
    expect(await runOnce()).toMatchObject([{ records: 1 }]);
  });

  test('a miss says how far the source reaches, until a backfill has closed the distance', async () => {
    const { now, runOnce, rows, command } = await deploySource();
    await runOnce();
    const [{ searched_since }] = await rows('lookup', query);
    expect(Math.abs(Date.parse(searched_since) / 1000 - (now - 2 * DAY))).toBeLessThan(10);
    const notice = `${source} reaches back only to ${searched_since}`;
    expect((await command(['lookup', query])).stderr).toContain(notice);
    expect((await command(['enrich'], { input: query })).stderr).toContain(notice);
    await rows('backfill', source, '--from', '90d', '--to', isoTime(now - 10 * DAY));
    expect(await rows('lookup', '--history', query)).toMatchObject([{ searched_since }]);
    await rows('backfill', source, '--from', '90d', '--to', isoTime(now));
    await runOnce();
    expect((await rows('lookup', query))[0]).not.toHaveProperty('searched_since');
  });

  test.each([20, 1500])('a steady feed of %i an hour costs at most twice the requests', { timeout: 300_000 }, async (perHour) => {
    const { simulator, clock, cloud, now, settings } = await simulate();
    const timeline = timelineOf(simulator);
    const [polls, interval] = [56, 30 * MINUTE];
    timeline.scatter(perHour * 28, now, now + 28 * HOUR - 200);
    for (const lateBy of [4 * MINUTE, 3 * HOUR, 23 * HOUR, DAY]) timeline.add(now + HOUR, { lateBy });

    // The source runs alone, and a set stands for Postgres, so that 56 polls take only seconds.
    const ids = new Set();
    const client = new Cloud(cloudOptions.parse({ ...settings, rate_limits: { notifications: 100 } }));
    onTestFinished(() => client.close());
    const database = { query: async (_, [some]) => some.filter((id) => ids.has(id)).map((event_id) => ({ event_id })) };
    const polled = TYPES[source].create(TYPES[source].options.parse({ ...options, start: '1h' }), {
      cloud: () => client,
      database,
      log: silentLog,
      scope: async () => '',
    });
    let [cursor, published] = [null, 0];
    for (let poll = 0; poll <= polls; poll++, clock.advance(interval)) {
      for await (const step of polled.poll(stream, cursor, new AbortController().signal)) {
        cursor = JSON.parse(JSON.stringify(step.cursor));
        const events = eventsOf({ source, stream, pages: step.pages }, 'key');
        expect(events.length > 0, 'a page is archived only for what is new in it').toBe(step.pages.length > 0);
        for (const { event } of events) ids.add(event.event_id);
        published += events.length;
      }
    }
    expect([ids.size, published]).toEqual([perHour * 28 + 4, perHour * 28 + 4]);
    expect(cloud.requests.length).toBeLessThanOrEqual(2 * before[perHour]);
  });
});

test('a second that late entries make overfull is one gap, and does not stop the sweep', async () => {
  const deployment = await deploy({ family_feed: { families: ['Examplebot'], start: '2h' } });
  const { feeds, clock, now, runOnce, sql } = deployment;
  const family = feeds.family('Examplebot');
  family.add(now - HOUR, { count: 999 });
  family.add(now - HOUR, { count: 2, lateBy: HOUR + 1 });
  family.add(now - HOUR + 5, { lateBy: HOUR });
  for (let poll = 0; poll < 6; poll++, clock.advance(5 * MINUTE)) await runOnce();
  await deployment.expectDetections();
  expect(await sql('SELECT reason FROM gaps')).toEqual([{ reason: 'overfull_second' }]);
  expect(await sql('SELECT records FROM streams')).toEqual([{ records: 1001 + 1 }]);
});
