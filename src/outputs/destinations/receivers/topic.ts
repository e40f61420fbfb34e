// The indicator topic: a compacted Kafka topic with the ECS document of each active indicator. A tombstone withdraws one.
import { MAX_MESSAGE_BYTES, type UserTopics } from '../../../backends/topics/topics.js';
import type { IntelOptions } from '../../../config/intel.js';
import { ecsDocument } from '../../formats/ecs.js';
import { idOf } from '../../formats/format.js';
import { ACCEPTED, type Outcome, type Receiver } from './receiver.js';

const TOO_LARGE: Outcome = { state: 'refused', reason: `It is larger than a message may be (${MAX_MESSAGE_BYTES} bytes)` };

export function openTopic(topic: string, topics: UserTopics, { tlp, refresh }: IntelOptions): Receiver {
  let isCreated = false;
  async function prepare(): Promise<void> {
    if (!isCreated) await topics.create(topic, { compacted: true });
    isCreated = true;
  }
  return {
    limits: { messages: 2000, bytes: Infinity, batch: 2000 },
    refreshSeconds: refresh,
    prepare,
    encode(messages) {
      const now = new Date().toISOString();
      return messages.map((message) =>
        message.type === 'indicator' ? JSON.stringify(ecsDocument(message.indicator, { tlp, now })) : '',
      );
    },
    async send(messages) {
      await prepare();
      const outcomes = messages.map(({ text }) => (Buffer.byteLength(text) > MAX_MESSAGE_BYTES ? TOO_LARGE : ACCEPTED));
      // A tombstone keeps an older version of an indicator that has grown too large from staying.
      const valueOf = (text: string, place: number): string | null => (outcomes[place] === ACCEPTED && text) || null;
      await topics.publish(
        topic,
        messages.map((message, place) => ({ key: idOf(message), value: valueOf(message.text, place) })),
      );
      return outcomes;
    },
  };
}
