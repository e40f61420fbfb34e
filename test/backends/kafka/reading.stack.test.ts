// Reading what other producers write: compressed batches and transactions.
import { expect, onTestFinished, test } from 'vitest';
import { freshBackends, kafkaClient, open, uniqueName } from '../../support/backends.js';
import { deploy } from '../../support/deployment.js';
import { someDetections } from '../../support/events.js';
import { createTopic, writeLarge, writeTopic } from '../../support/kafka.js';

const CODECS = ['gzip', 'snappy', 'lz4', 'zstd'];

async function oneTopic(settings) {
  const { topics, qualify } = await open({ ...(await freshBackends()), takeover: '20s' });
  const [topic, group] = ['topic', 'group'].map((name) => qualify({ name }));
  await createTopic(topic, settings);
  return {
    topic,
    async peek() {
      const found = [];
      await topics.peek(group, [topic], (_, values) => values.forEach((value) => found.push(String(value))));
      return found;
    },
    consume() {
      const batches = [];
      const consumer = topics.consume(group, [topic], { onBatch: (batch) => (batches.push(batch), batch.commit()) });
      onTestFinished(() => consumer.stop());
      return batches;
    },
    untilNoLag: () => expect.poll(() => topics.lag(group, [topic])).toEqual({ [topic]: 0 }),
  };
}

const valuesIn = (batches) => batches.flatMap(({ deliveries }) => deliveries.map(({ value }) => String(value)));

test("kcat's batches are read in every codec", async () => {
  const { topic, peek, consume, untilNoLag } = await oneTopic();
  const lines = (codec) => Array.from({ length: 3000 }, (_, index) => `${codec} ${index} ${'é'.repeat(index % 100)}`);
  for (const codec of CODECS) writeTopic(topic, lines(codec), '-z', codec);
  expect(await peek()).toEqual(CODECS.flatMap(lines));
  const batches = consume();
  await untilNoLag();
  expect(valuesIn(batches)).toEqual(CODECS.flatMap(lines));
});

// The broker compresses with the Java client's code.
test.each(CODECS)('a topic that the broker recompresses with %s is read', async (codec) => {
  const { topic, peek } = await oneTopic({ 'compression.type': codec });
  const lines = someDetections(0, 1000).map((event) => JSON.stringify(event));
  writeTopic(topic, lines);
  expect(await peek()).toEqual(lines);
});

test('a batch that would unpack to more than the limit is a dead letter, and later messages land', async () => {
  // No heartbeat is sent while a batch is unpacked, so this needs the default session time-out.
  const deployment = await deploy({}, { takeover: '20s' });
  const topic = `${deployment.config.kafka.topic_prefix}.detections`;
  await createTopic(topic, { 'max.message.bytes': 10_000_000 });
  for (const codec of CODECS) writeLarge(topic, 1, 68_000_000, '-z', codec);
  writeTopic(topic, [JSON.stringify(someDetections(0, 1)[0])]);
  await deployment.runOnce();
  expect(await deployment.sql('SELECT reason FROM dead_letters')).toEqual(
    CODECS.map(() => ({ reason: expect.stringContaining('more than 64 MiB') })),
  );
  expect(await deployment.sql('SELECT sha1 FROM detections')).toHaveLength(1);
});

test('batches that together unpack to more than the limit are delivered a few at a time', async () => {
  const { topic, consume, untilNoLag } = await oneTopic();
  writeLarge(topic, 8, 10_000_000, '-z', 'zstd', '-X', 'batch.num.messages=1');
  const batches = consume();
  await untilNoLag();
  expect(batches.map(({ deliveries }) => deliveries.length)).toEqual([2, 2, 2, 2]);
});

test('a batch may hold 200,000 messages', async () => {
  const { topic, peek } = await oneTopic();
  const flags = ['-z', 'zstd', '-X', 'batch.num.messages=200000', '-X', 'queue.buffering.max.messages=200000'];
  const limits = ['linger.ms=2000', 'batch.size=9000000', 'message.max.bytes=9000000'].flatMap((limit) => ['-X', limit]);
  writeTopic(topic, Array(200_000).fill('x'), ...flags, ...limits);
  expect(await peek()).toHaveLength(200_000);
});

async function begin(topic, ...values) {
  const producer = kafkaClient().producer({ transactionalId: uniqueName(), idempotent: true });
  await producer.connect();
  onTestFinished(() => producer.disconnect());
  const transaction = await producer.transaction();
  // This key is the integer 0, and also the key of the marker that aborts a transaction.
  await transaction.send({ topic, messages: values.map((value) => ({ key: Buffer.alloc(4), value })) });
  return transaction;
}

test('markers and aborted messages are never delivered, and leave neither lag nor a jump between ranges', async () => {
  const { topic, peek, consume, untilNoLag } = await oneTopic();
  const [outer, inner] = [await begin(topic, 'aborted', 'aborted'), await begin(topic, 'aborted')];
  await inner.abort();
  await outer.abort();
  await expect.poll(peek).toEqual([]);

  const batches = consume();
  const untilOffset = (offset) => expect.poll(() => batches.at(-1)?.range.to, { timeout: 30_000 }).toBe(offset);
  await untilOffset(5);
  await (await begin(topic, 'committed')).commit();
  await untilOffset(7);
  await (await begin(topic, 'aborted')).abort();
  await untilOffset(9);
  writeTopic(topic, ['plain']);
  await untilOffset(10);
  await begin(topic, 'still open');
  await untilNoLag();

  expect(valuesIn(batches)).toEqual(['committed', 'plain']);
  const ranges = batches.map(({ range }) => range);
  expect(ranges.map(({ from }) => from)).toEqual([0, ...ranges.slice(0, -1).map(({ to }) => to)]);
});
