import { expect, test } from 'vitest';
import { DAY, HOUR } from '../../../src/core/time.js';
import { RawArchive } from '../../../src/pipeline/publishing/archive.js';
import { eventsOf } from '../../../src/transforms/events.js';
import { keysIn } from '../../support/backends.js';
import { deploy } from '../../support/deployment.js';

const at = (seconds) => new Date(seconds * 1000);
const deployFeed = (feed = {}, more = {}) => deploy({ family_feed: { families: ['Examplebot'], ...feed } }, more);

test('an entry that joins a second that has been read is picked up, and its neighbour is not repeated', async () => {
  const deployment = await deployFeed();
  const { feeds, clock, now } = deployment;
  feeds.family('Examplebot').add(now - 70);
  expect(await deployment.runOnce()).toMatchObject([{ records: 1 }]);
  feeds.family('Examplebot').add(now - 70);
  clock.advance(30);
  expect(await deployment.runOnce()).toMatchObject([{ records: 1 }]);
  await deployment.expectDetections();
});

test('of 1,001 entries in one second 1,000 are stored, the rest is a gap, and the feed goes on', async () => {
  const deployment = await deployFeed();
  const { feeds, cloud, now } = deployment;
  feeds.family('Examplebot').add(now - 150, { count: 1001 });
  feeds.family('Examplebot').add(now - 145);
  expect(await deployment.runOnce()).toMatchObject([{ records: 1001, gaps: 1 }]);
  expect(cloud.requests.length).toBeLessThan(5);
  expect(await deployment.runOnce()).toMatchObject([{ records: 0, gaps: 0 }]);
  await deployment.expectDetections();
  const gap = {
    source: 'family_feed',
    stream: 'Examplebot',
    reason: 'overfull_second',
    from_time: at(now - 150),
    to_time: at(now - 150),
  };
  expect(await deployment.sql('SELECT * FROM gaps')).toMatchObject([gap]);
  expect(await deployment.lake('gaps', 'SELECT * FROM lake')).toMatchObject([gap]);
});

test('a checkpoint that is 400 days old resumes just inside the window, with a gap for the rest', async () => {
  const deployment = await deployFeed();
  const { feeds, clock, now } = deployment;
  await deployment.runOnce();
  clock.advance(400 * DAY);
  feeds.family('Examplebot').add(now + 10 * DAY);
  feeds.family('Examplebot').add(now + 35 * DAY + 600);
  expect(await deployment.runOnce()).toMatchObject([{ records: 1, gaps: 1 }]);
  await deployment.expectDetections();
  const [gap] = await deployment.sql('SELECT * FROM gaps');
  expect(gap.reason).toBe('cursor_expired');
  expect(gap.from_time / 1000 - now).toSatisfy((seconds) => seconds > -200 && seconds <= -180);
  expect(gap.to_time / 1000 - (now + 35 * DAY)).toSatisfy((margin) => margin > 60 && margin < 600);
});

test.each([
  [90, {}],
  [200, { intel: { active_for: '200d' } }],
])('a new feed starts as far back as indicators are active: %i days', async (days, more) => {
  const { feeds, now, runOnce, rows } = await deployFeed({}, more);
  for (const age of [days - 1, days + 1]) feeds.family('Examplebot').add(now - age * DAY);
  expect(await runOnce()).toMatchObject([{ records: 1 }]);
  expect((await rows('lookup', 'a'.repeat(40)))[0]).not.toHaveProperty('searched_since');
});

test('a start beyond 365 days is moved up, with a warning and no gap', async () => {
  const deployment = await deployFeed({ start: '2020-01-01' });
  deployment.feeds.family('Examplebot').add(deployment.now - 365 * DAY + HOUR);
  const { status, stderr } = await deployment.command(['run', '--once']);
  expect([status, stderr]).toEqual([0, expect.stringMatching(/"warn".*start is moved up/)]);
  await deployment.expectDetections();
  expect(await deployment.sql('SELECT * FROM gaps')).toEqual([]);
});

test.each(['4m', '1h'])('with our clock five minutes ahead and start: %s, nothing is skipped', async (start) => {
  const deployment = await deployFeed({ start });
  const { feeds, clock, now } = deployment;
  clock.freeze(now - 300);
  feeds.family('Examplebot').add(now - 300 - (start === '4m' ? 200 : HOUR - 30));
  feeds.family('Examplebot').scatter(300, now - 400, now + 100, 60);
  for (let poll = 0; poll < 3; poll++, clock.advance(250)) await deployment.runOnce();
  await deployment.expectDetections();
});

test('a service whose clock has gone back refuses the cursor as too recent, which heals itself', async () => {
  const deployment = await deployFeed();
  const { feeds, cloud, clock, now } = deployment;
  await deployment.runOnce();
  clock.advance(-300);
  expect(await deployment.runOnce()).toMatchObject([{ failed: 0 }]);
  expect(cloud.requests.map(({ status }) => status)).toContain(400);
  feeds.family('Examplebot').add(now - 10);
  clock.advance(400);
  await deployment.runOnce();
  await deployment.expectDetections();
});

test('start: latest begins with the newest entries, and goes on from there', async () => {
  const deployment = await deployFeed({ start: 'latest' });
  const { feeds, cloud, clock, now } = deployment;
  feeds.family('Examplebot').scatter(3000, now - 10 * DAY, now - 61);
  feeds.family('Examplebot').add(now - 100);
  expect(await deployment.runOnce()).toMatchObject([{ records: 1000 }]);
  expect(cloud.requests[0].url).toContain('/Examplebot/latest');
  feeds.family('Examplebot').add(now - 30, { count: 2 });
  clock.advance(120);
  expect(await deployment.runOnce()).toMatchObject([{ records: 2 }]);
  await deployment.expectDetections(feeds.served());
});

test('a family that is added later starts from start, and leaves the others alone', async () => {
  const deployment = await deployFeed();
  const { feeds, cloud, now, config } = deployment;
  for (const name of ['Examplebot', 'CVE-2099-0001', 'Win32/Odd name?#%'])
    feeds.family(name).scatter(50, now - 20 * DAY, now - DAY);
  await deployment.runOnce();
  config.sources.family_feed.families.push('CVE-2099-0001', 'Win32/Odd name?#%');
  cloud.requests.length = 0;
  expect(await deployment.runOnce()).toMatchObject([{ streams: 3, records: 100 }]);
  const [from] = cloud.requests.flatMap(({ url }) => /Examplebot\/from\/timestamp\/(\d+)/.exec(url)?.[1] ?? []);
  expect(Number(from)).toBeGreaterThan(now - 200);
  await deployment.expectDetections();
});

test('status says of a family that never returns anything that names are case-sensitive', async () => {
  const deployment = await deployFeed({ families: ['emotet', 'Emotet'] });
  deployment.feeds.family('Emotet').add(deployment.now - DAY);
  await deployment.runOnce();
  expect((await deployment.rows('status')).slice(0, 2)).toMatchObject([
    { name: 'emotet', state: 'warning', records: 0, detail: expect.stringMatching(/never returned.*case-sensitive/) },
    { name: 'Emotet', state: 'ok', records: 1 },
  ]);
});

test('an invalid entry is a dead letter and a bad field is on record, each once, and their page goes on', async () => {
  const deployment = await deployFeed();
  const family = deployment.feeds.family('Examplebot');
  const deep = JSON.parse('['.repeat(500) + ']'.repeat(500));
  const flaws = [{}, { sha1: 'nonsense' }, { record_on: 'yesterday' }, { sample_size: 2n ** 64n }, { deep }, {}];
  for (const fields of flaws) family.add(deployment.now - 100, { fields });
  expect(await deployment.runOnce()).toMatchObject([{ records: 4, dead_letters: 2 }]);
  expect(await deployment.runOnce()).toMatchObject([{ records: 0, dead_letters: 0 }]);
  const letters = await deployment.sql('SELECT source, reason, payload FROM dead_letters ORDER BY reason');
  expect(letters.map(({ reason }) => /record_on|sha1/.exec(reason)[0])).toEqual(['record_on', 'sha1']);
  expect(letters[1]).toMatchObject({ source: 'family_feed', payload: expect.stringContaining('"sha1":"nonsense"') });
  expect(await deployment.lake('dead_letters', 'SELECT reason FROM lake')).toHaveLength(2);
  const fields = [{ field: 'extra' }, { field: 'sample_size' }];
  const joined = 'SELECT field FROM bad_fields JOIN detections ON detections.event_id = record_id ORDER BY field';
  expect(await deployment.sql(joined)).toEqual(fields);
  expect(await deployment.lake('bad_fields', 'SELECT field FROM lake ORDER BY field')).toEqual(fields);
});

test('every field is kept, and XML gives the same rows as JSON', async () => {
  const rows = {};
  const second = Math.floor(Date.now() / 1000) - DAY;
  const fields = { md5: '12345678901234567890123456789012', sample_type: ' a <b> &amp; é 😀 ', priority: 9, later: 'kept' };
  for (const format of ['json', 'xml']) {
    const deployment = await deployFeed(
      { families: ['None', 'One', 'Two'] },
      { cloud: { format }, simulator: { envelope: 'rl' } },
    );
    const { feeds, cloud } = deployment;
    feeds.family('One').add(second, { fields });
    feeds
      .family('Two')
      .add(second, { fields: { md5: `0e${'4'.repeat(30)}`, tags: { actors: ['a', 'b'], none: [], constructor: ['c'] } } });
    feeds.family('Two').add(second + 1, { fields: { sample_size: 2n ** 53n + 1n } });
    await deployment.runOnce();
    expect(cloud.requests[0].url).toContain(`format=${format}`);
    rows[format] = await deployment.sql(
      "SELECT to_jsonb(detections) - '{observed_at,ingested_at,raw_ref}'::text[] AS row FROM detections ORDER BY feed, record_on",
    );

    const { later, record_on, first_seen_on, last_seen_on, ...plain } = feeds.servable()[0];
    expect(await deployment.sql("SELECT * FROM detections WHERE feed = 'One'")).toMatchObject([
      {
        ...plain,
        ...{ record_on: at(record_on), first_seen_on: at(first_seen_on), last_seen_on: at(last_seen_on) },
        ...{ feed_name: 'Simulated family feed', categories: [expect.any(String)], extra: { later } },
      },
    ]);
  }
  expect(rows.json).toHaveLength(3);
  expect(rows.xml).toEqual(rows.json);
});

test('text that Postgres cannot hold is cleaned in the row, and stays intact in the archive', async () => {
  const deployment = await deployFeed();
  const sample_type = 'nul\0 half\ud83d whole😀 literal\\u0000';
  const cleaned = 'nul\ufffd half\ufffd whole😀 literal\\u0000';
  deployment.feeds
    .family('Examplebot')
    .add(deployment.now - DAY, { fields: { sample_type, tags: { [sample_type]: [sample_type] } } });
  expect(await deployment.runOnce()).toMatchObject([{ records: 1, dead_letters: 0 }]);
  const [row] = await deployment.sql('SELECT sample_type, tags, raw_ref FROM detections');
  expect(row).toMatchObject({ sample_type: cleaned, tags: { [cleaned]: [cleaned] } });
  expect(await deployment.lake('detections', 'SELECT sample_type FROM lake')).toEqual([{ sample_type: cleaned }]);
  const set = await deployment.withBackends(({ objects }) => new RawArchive(objects).read(row.raw_ref.replace(/#0$/, '')));
  expect(JSON.parse(set.pages[0].body).root.feed.entries[0].sample_type).toBe(sample_type);
});

test('an entry that is larger than a Kafka message is stored whole', async () => {
  const deployment = await deployFeed();
  deployment.feeds.family('Examplebot').add(deployment.now - DAY, { fields: { sample_type: 'x'.repeat(5_000_000) } });
  await deployment.runOnce();
  expect(await deployment.sql('SELECT length(sample_type) FROM detections')).toEqual([{ length: 5_000_000 }]);
  expect(await deployment.lake('detections', 'SELECT length(sample_type)::int AS length FROM lake')).toEqual([
    { length: 5_000_000 },
  ]);
});

test('the archive alone gives every event again, with its request and its cursor', async () => {
  const deployment = await deployFeed();
  const { feeds, now } = deployment;
  feeds.family('Examplebot').scatter(2500, now - 20 * DAY, now - DAY);
  feeds.family('Examplebot').add(now - HOUR, { count: 1001, fields: { md5: undefined } });
  feeds.family('Examplebot').add(now - 100, { fields: { sha1: null } });
  await deployment.runOnce();
  const sets = await deployment.withBackends(async ({ objects }) =>
    Promise.all((await keysIn(objects, 'raw/family_feed/')).map(async (key) => [await new RawArchive(objects).read(key), key])),
  );
  const [[{ cursor, pages }]] = sets;
  expect(cursor).toMatchObject({ to: expect.any(Number) });
  expect(pages.length).toBeGreaterThan(1);
  expect(pages[0].context.request).toMatch(/^GET \/api\/feed/);
  const stored = await deployment.sql(
    'SELECT event_id FROM detections UNION ALL SELECT event_id FROM gaps UNION ALL SELECT event_id FROM dead_letters',
  );
  expect(stored).toHaveLength(3502);
  expect(sets.flatMap(([set, key]) => eventsOf(set, key).map(({ event }) => event.event_id)).sort()).toEqual(
    stored.map(({ event_id }) => event_id).sort(),
  );
});
