import { expect, onTestFinished, test } from 'vitest';
import { MAX_MESSAGE_BYTES } from '../../src/backends/topics/topics.js';
import { freshBackends, openMigrated } from '../support/backends.js';

/** A consumer that stalls for `takeover` rightly gets its batch again, so the default is long. */
async function setUp(takeover = '20s') {
  const { topics, qualify } = await openMigrated({ ...(await freshBackends()), takeover });
  const [topic, other, first, second] = ['topic', 'other', 'first', 'second'].map((name) => qualify({ name }));
  await topics.ensure([topic, other], [first, second]);
  const publish = (values, to = topic) =>
    topics.publish(
      to,
      values.map((value) => ({ key: value.slice(0, 1), value })),
    );
  const lag = async (group, mark) => (await topics.lag(group, [topic], mark))[topic];

  function consume(group, handle = (batch) => batch.commit()) {
    const deliveries = [];
    const consumer = topics.consume(group, [topic], {
      onLoss: () => Promise.reject(new Error('nothing was lost')),
      async onBatch(batch) {
        await handle(batch);
        deliveries.push(...batch.deliveries);
      },
    });
    onTestFinished(() => consumer.stop());
    return { stop: () => consumer.stop(), deliveries, values: () => deliveries.map(({ value }) => String(value)) };
  }
  return { topics, topic, other, first, second, publish, lag, consume };
}

test('each group gets every message of its topics, at the same position, and a key keeps its order', async () => {
  const { first, second, other, publish, lag, consume } = await setUp();
  await publish(['a1', 'b1', 'a2']);
  await publish(['elsewhere'], other);
  const consumers = [consume(first), consume(second)];
  await publish(['a3 ü😀\n']);
  for (const { values } of consumers) await expect.poll(() => values().toSorted()).toEqual(['a1', 'a2', 'a3 ü😀\n', 'b1']);
  expect(consumers[0].values().filter((value) => value.startsWith('a'))).toEqual(['a1', 'a2', 'a3 ü😀\n']);
  const [one, two] = consumers.map(
    ({ deliveries }) => new Map(deliveries.map(({ position, value }) => [position, String(value)])),
  );
  expect([one.size, one]).toEqual([4, two]);
  expect([await lag(first), await lag(second)]).toEqual([0, 0]);
});

test('what is not committed is delivered again, and what is committed is not', async () => {
  const { first, publish, lag, consume } = await setUp();
  await publish(['a1']);
  const committing = consume(first);
  await expect.poll(committing.values).toEqual(['a1']);
  await committing.stop();
  await publish(['a2']);
  const forgetful = consume(first, () => {});
  await expect.poll(forgetful.values).toEqual(['a2']);
  await forgetful.stop();
  expect(await lag(first)).toBe(1);
  await expect.poll(consume(first).values).toEqual(['a2']);
});

test('a consumer comes back by itself after its subscriber has failed', async () => {
  const { first, publish, lag, consume } = await setUp();
  let failures = 2;
  const { values } = consume(first, (batch) => {
    if (failures-- > 0) throw new TypeError('an error that kafkajs does not retry');
    return batch.commit();
  });
  await publish(['a1']);
  await expect.poll(values).toEqual(['a1']);
  expect(await lag(first)).toBe(0);
});

test('a slow subscriber keeps its place', async () => {
  const { first, publish, lag, consume } = await setUp('4s');
  await publish(['a1']);
  const { values } = consume(first, async (batch) => {
    // Longer than `takeover`.
    await new Promise((resolve) => setTimeout(resolve, 6000));
    await batch.commit();
  });
  await expect.poll(values).toEqual(['a1']);
  expect(await lag(first)).toBe(0);
});

test('lag counts up to a mark, and a group that does not read holds no other back', async () => {
  const { topics, topic, first, second, publish, lag, consume } = await setUp();
  await publish(['a1', 'b1']);
  const mark = await topics.endOffsets([topic]);
  await publish(['a2']);
  expect([await lag(first, mark), await lag(first)]).toEqual([2, 3]);
  consume(first);
  await expect.poll(() => lag(first)).toBe(0);
  expect(await lag(second)).toBe(3);
});

test('one call may publish many megabytes, in messages up to the limit', async () => {
  const { first, publish, consume } = await setUp();
  const values = [...Array.from({ length: 3000 }, (_, index) => `a${index}`.padEnd(1500, 'é')), 'a'.repeat(MAX_MESSAGE_BYTES)];
  await publish(values);
  const consumer = consume(first);
  await expect.poll(() => consumer.deliveries.length).toBe(values.length);
  expect(consumer.values().join() === values.join()).toBe(true);
});

test('a subscriber that is stuck on one topic still gets the others, and the stuck one afterwards', async () => {
  const { topics, topic, other, first, publish } = await setUp();
  const seen = [];
  let release;
  const stuck = new Promise((resolve) => (release = resolve));
  const consumer = topics.consume(first, [topic, other], {
    async onBatch(batch) {
      seen.push(...batch.deliveries.map(({ value }) => String(value)));
      if (batch.topic === topic) await stuck;
      await batch.commit();
    },
  });
  onTestFinished(() => (release(), consumer.stop()));
  await publish(['a1']);
  await expect.poll(() => seen).toEqual(['a1']);
  await publish(['a2']);
  await publish(['b1'], other);
  await expect.poll(() => seen).toEqual(['a1', 'b1']);
  release();
  await expect.poll(() => topics.lag(first, [topic, other])).toEqual({ [topic]: 0, [other]: 0 });
  expect(seen).toEqual(['a1', 'b1', 'a2']);
});

test('a topic keeps its label, and one that does not exist has none', async () => {
  const { topics, topic, other, second } = await setUp();
  await topics.writeLabels(second, new Map([[topic, 'mine 1']]));
  const labels = await topics.readLabels(second, [topic, other, `${topic}-absent`]);
  expect(Object.fromEntries(labels)).toEqual({ [topic]: 'mine 1', [other]: '' });
});

test('a message counts as unread since it was published, until it is committed', async () => {
  const { topics, topic, other, first, publish, lag, consume } = await setUp();
  const unreadSince = (seconds) => topics.unreadSince(first, [topic, other], Date.now() / 1000 + seconds);
  await publish(['a1']);
  expect([await unreadSince(-60), await unreadSince(60)]).toEqual([[], [{ topic, partition: expect.any(Number) }]]);
  consume(first);
  await expect.poll(() => lag(first)).toBe(0);
  expect(await unreadSince(60)).toEqual([]);
});
