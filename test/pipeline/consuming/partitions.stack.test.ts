import { expect, onTestFinished, test, vi } from 'vitest';
import { isoTime, MINUTE } from '../../../src/core/time.js';
import { topicOf } from '../../support/accidents.js';
import { freshBackends, open, withKafkaAdmin } from '../../support/backends.js';
import { deployFamily } from '../../support/feed.js';
import { readTopic } from '../../support/kafka.js';

async function growTo(topic, count) {
  await withKafkaAdmin(async (admin) => {
    await admin.createPartitions({ topicPartitions: [{ topic, count }] });
    await expect.poll(() => admin.fetchTopicOffsets(topic)).toHaveLength(count);
  });
}

test('a partition that moves does not hide one that is stuck, and status says when that was last written', async () => {
  const { arrive, arriveUnread, runOnce, sql, troubles, config } = await deployFamily();
  arrive();
  await runOnce();
  await arriveUnread();
  const now = Math.floor(Date.now() / 1000);
  vi.useFakeTimers({ toFake: ['Date'], now: (now + 3 * MINUTE) * 1000, shouldAdvanceTime: true });
  onTestFinished(() => void vi.useRealTimers());
  const [{ offsets }] = await sql("SELECT offsets FROM sink_positions WHERE kind = 'detections'");
  const moving = Object.fromEntries(Object.keys(offsets).map((partition) => [partition, now + 3 * MINUTE]));
  const setTimes = (times) => sql('UPDATE sink_positions SET written_at = $1::text::jsonb', [JSON.stringify(times)]);
  await setTimes(moving);
  expect(await troubles()).toEqual([]);
  await setTimes({ ...moving, 1: now - 3600 });
  const detail = expect.stringContaining(`partition 1 of ${topicOf(config)} has been written since ${isoTime(now - 3600)}`);
  expect(await troubles()).toEqual([detail, detail]);
});

test('partitions that are added are written and read at once', async () => {
  const { userTopics, topics, qualify } = await open({ ...(await freshBackends()), takeover: '8s' });
  const topic = qualify({ name: 'logs' });
  await userTopics.create(topic, { compacted: false });
  const seen = new Set();
  const consumer = topics.consume(qualify({ name: 'reader' }), [topic], {
    onBatch: ({ deliveries, commit }) => (deliveries.forEach(({ value }) => seen.add(String(value))), commit()),
  });
  onTestFinished(() => consumer.stop());
  const publish = (from, to) => {
    const messages = Array.from({ length: to - from }, (_, index) => ({ key: `${from + index}`, value: `${from + index}` }));
    return userTopics.publishEach(topic, messages, () => []);
  };
  await publish(0, 10);
  await expect.poll(() => seen.size).toBe(10);
  await growTo(topic, 12);
  await publish(10, 100);
  expect.soft(await readTopic(topic)).toHaveLength(100);
  await expect.poll(() => seen.size, { timeout: 30_000 }).toBe(100);
});
