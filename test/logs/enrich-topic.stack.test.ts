import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { kafkaClient, withKafkaAdmin } from '../support/backends.js';
import { deploy } from '../support/deployment.js';
import { file, pages, store, variety } from '../support/intel.js';
import { createTopic, readTopic, writeTopic } from '../support/kafka.js';
import { ask, scrapeUntil } from '../support/http.js';

async function deployRoute({ input, output } = {}) {
  const deployment = await deploy({}, { outage_limit: '15s' });
  const [from, to] = ['logs', 'enriched'].map((name) => `${deployment.config.kafka.topic_prefix}.${name}`);
  await deployment.runOnce();
  await deployment.withBackends(({ database }) => store(database, ...variety()));
  await createTopic(from, input);
  if (output) await createTopic(to, output, 3);
  deployment.config.intel = { enrich: [{ from, to }] };
  return Object.assign(deployment, { from, to });
}

async function send(topic, messages) {
  const producer = kafkaClient().producer();
  await producer.connect();
  await producer.send({ topic, messages }).finally(() => producer.disconnect());
}

const matching = (padding = 0) => JSON.stringify({ hash: file(1).md5, padding: 'x'.repeat(padding) });
const byKey = (topic) => Object.fromEntries(readTopic(topic).map((message) => [message.key, message]));

async function refusalsCounted({ url }) {
  const metrics = await (await ask(`${url}/metrics`)).text();
  const counted = metrics.matchAll(/enrichment_refusals_total\{.*outcome="(\w+)".*\} ([1-9]\d*)/g);
  return Object.fromEntries([...counted].map(([, outcome, count]) => [outcome, Number(count)]));
}

test('each event keeps its timestamp, key and headers, whatever their names, codec or transaction', async () => {
  const { from, to, runOnce } = await deployRoute();
  const times = [Date.now() - 1000, Date.now() - 60 * 86_400_000, 0, Date.now() + 60_000];
  for (const time of times) await send(from, [{ key: `at ${time}`, value: matching(), timestamp: String(time) }]);
  const headers = ['constructor=a', 'toString=b', 'toString=c', '__proto__=d', 'empty=', 'none'];
  const flags = ['-k', 'odd', '-z', 'lz4', '-X', `transactional.id=${from}`, ...headers.flatMap((header) => ['-H', header])];
  writeTopic(from, [matching(1000)], ...flags);
  await expect.poll(() => readTopic(from)).toHaveLength(5);
  await runOnce();

  const kept = (topic) => Object.fromEntries(readTopic(topic).map(({ key, ts, headers }) => [key, { ts, headers }]));
  expect(kept(to)).toEqual(kept(from));
  expect(byKey(to).odd).toMatchObject({ payload: expect.stringContaining('enrichments'), headers: { length: 12 } });
});

test('a route finds a split URL and a domain, and a near URL only at the level that it is given', async () => {
  const { from, to, config, runOnce, withBackends } = await deployRoute();
  await withBackends(({ database }) => store(database, pages.listing('advisory', 'listed.example')));
  config.intel.enrich.push({ from, to: `${to}-near`, match: 'near' });
  await send(from, [
    { key: 'split', value: JSON.stringify({ host: 'odd.example', uri: '/', dest_port: 443 }) },
    { key: 'within', value: JSON.stringify({ query: 'www.listed.example' }) },
    { key: 'near', value: JSON.stringify({ url: 'http://odd.example/#top' }) },
  ]);
  await runOnce();
  const enrichedKeys = (topic) => readTopic(topic).flatMap(({ key, payload }) => (payload.includes('enrichments') ? key : []));
  expect([enrichedKeys(to).sort(), enrichedKeys(`${to}-near`).sort()]).toEqual([
    ['split', 'within'],
    ['near', 'split', 'within'],
  ]);
});

test('an event that is too large for the output topic goes on unenriched or as a dead letter, and its neighbours once each', async () => {
  const deployment = await deployRoute({ output: { 'max.message.bytes': 5000 } });
  const { from, to } = deployment;
  const small = (prefix) => Array.from({ length: 30 }, (_, index) => ({ key: `${prefix}${index}`, value: matching() }));
  const large = [
    { key: 'tight', value: matching(4800) },
    { key: 'huge', value: matching(200_000) },
    { key: 'headers', value: matching(), headers: { large: 'x'.repeat(6000) } },
  ];
  await send(from, [...small('before'), ...large, ...small('after')]);
  const running = await deployment.run();
  await expect.poll(() => refusalsCounted(running)).toEqual({ unenriched: 1, dead_letter: 2 });
  await running.stop();
  await deployment.runOnce();

  const copies = readTopic(to);
  expect([copies.length, copies.filter(({ payload }) => payload.includes('enrichments')).length]).toEqual([61, 60]);
  expect(byKey(to).tight.payload).toBe(matching(4800));
  expect(await deployment.sql('SELECT source, reason, payload FROM dead_letters ORDER BY reason')).toEqual([
    { source: 'enrich', reason: expect.stringMatching(/0:31 .*max.message.bytes/), payload: matching(200_000).slice(0, 65_536) },
    { source: 'enrich', reason: expect.stringContaining('0:32'), payload: matching() },
  ]);
});

test('an output topic with a high limit gets a large event enriched', async () => {
  const limit = { 'max.message.bytes': 3_000_000 };
  const { from, to, runOnce } = await deployRoute({ input: limit, output: limit });
  await send(from, [{ key: 'large', value: matching(2_000_000) }]);
  await runOnce();
  expect(Object.keys(JSON.parse(byKey(to).large.payload))).toContain('threat');
});

test('neither a timestamp nor a missing key that the output topic refuses blocks the route, nor does deleting that topic', async () => {
  const deployment = await deployRoute({ output: { 'message.timestamp.before.max.ms': 3_600_000, 'cleanup.policy': 'compact' } });
  const { from, to } = deployment;
  const now = Date.now();
  await send(from, [
    { key: 'old', value: matching(), timestamp: String(now - 86_400_000) },
    { key: null, value: matching() },
    { key: 'new', value: matching(), timestamp: String(now - 1000) },
  ]);
  const running = await deployment.run();
  await expect.poll(() => refusalsCounted(running)).toEqual({ restamped: 1, dead_letter: 1 });
  expect([byKey(to).new.ts, byKey(to).old.ts >= now]).toEqual([now - 1000, true]);

  await withKafkaAdmin((admin) => admin.deleteTopics({ topics: [to] }));
  // The controller answers before the broker has deleted the topic.
  await expect.poll(() => withKafkaAdmin((admin) => admin.listTopics())).not.toContain(to);
  await send(from, [{ key: 'later', value: matching() }]);
  await expect.poll(() => Object.keys(byKey(to))).toEqual(['later']);
});

test('a route counts the events that it searched in part, and keeps one that did not parse and has a match', async () => {
  const { from, to, config, run } = await deployRoute();
  config.intel.enrich = [{ from, to, only_matches: true }];
  await send(from, [
    { key: 'many', value: JSON.stringify({ text: 'http://fine.example/ '.repeat(1001) }) },
    { key: 'zipped', value: gzipSync(matching()) },
    { key: 'cut', value: matching().slice(0, -3) },
  ]);
  const { url } = await run();
  await scrapeUntil(url, /enriched_events_total\{.*outcome="partial".*\} 2/);
  await expect.poll(() => Object.keys(byKey(to))).toEqual(['cut']);
});

test('a route that has taken enough to scan its events finds the same matches, and still counts what does not parse', async () => {
  const { from, to, run, sql } = await deployRoute();
  const running = await run();
  const harmless = (number) => ({ value: JSON.stringify({ hash: file(100 + number).md5, padding: 'x '.repeat(20_000) }) });
  for (let batch = 0; batch < 4; batch++)
    await send(
      from,
      Array.from({ length: 20 }, (_, index) => harmless(20 * batch + index)),
    );
  await scrapeUntil(running.url, /outcome="unmatched".*\} 80\n/);
  await expect.poll(() => sql('SELECT FROM log_filter')).toHaveLength(1);
  await send(from, [{ key: 'match', value: matching() }, { value: '{cut' }]);
  await scrapeUntil(running.url, /outcome="unparsed".*\} 1\n/);
  await expect.poll(() => byKey(to).match?.payload).toContain('enrichments');
});
