// kafkajs 2.2.4, with three of its internals replaced. Its version is pinned for their sake. Load it only from here.
import { createRequire } from 'node:module';
import type * as Kafkajs from 'kafkajs';
import { groupBy } from '../../core/collections.js';
import { gzip } from '../../core/gzip.js';
import { batchHeader, encodeRecords } from './kafka-records.js';
import type { UserMessage } from './topics.js';

const require = createRequire(import.meta.url);

/** Only the modules that are loaded after this get the replacement. */
function replace<Exported>(name: string, replacement: (original: Exported) => Exported): void {
  const path = require.resolve(`kafkajs/src/${name}`);
  const original = require(path) as Exported;
  Object.assign(require.cache[path] ?? {}, { exports: replacement(original) });
}

interface RequestQueue {
  pending: unknown[];
  scheduleCheckPendingRequests: (this: RequestQueue) => void;
}

// kafkajs rearms this timer even when nothing waits, so that an idle connection wakes 900 times a second (tulios/kafkajs#1556).
// Queueing a request arms it again.
const { prototype } = require('kafkajs/src/network/requestQueue') as { prototype: RequestQueue };
const schedule = prototype.scheduleCheckPendingRequests;
prototype.scheduleCheckPendingRequests = function () {
  if (this.pending.length > 0) schedule.call(this);
};

type Grouping = Omit<Kafkajs.PartitionerArgs, 'message'> & {
  messages: Kafkajs.Message[];
  partitioner: ReturnType<Kafkajs.ICustomPartitioner>;
};

// The original takes quadratic time.
replace<(grouping: Grouping) => object>(
  'producer/groupMessagesPerPartition',
  () =>
    ({ topic, partitionMetadata, messages, partitioner }) =>
      Object.fromEntries(groupBy(messages, (message) => partitioner({ topic, partitionMetadata, message }))),
);

interface Encoder {
  writeInt16(value: number): this;
  writeInt32(value: number): this;
  writeString(value: string | null): this;
  writeBuffer(value: Buffer): this;
}

interface Produce {
  acks: number;
  timeout: number;
  compression?: Kafkajs.CompressionTypes;
  topicData: { topic: string; partitions: { partition: number; messages: UserMessage[] }[] }[];
}

const Encoder = require('kafkajs/src/protocol/encoder') as new () => Encoder;

/** Encodes a produce request. It supports no transactions, and gzip as the only codec, since threatweir needs no more. */
async function encodeProduce({ acks, timeout, compression = 0, topicData }: Produce): Promise<Encoder> {
  const request = new Encoder().writeString(null).writeInt16(acks).writeInt32(timeout).writeInt32(topicData.length);
  for (const { topic, partitions } of topicData) {
    request.writeString(topic).writeInt32(partitions.length);
    for (const { partition, messages } of partitions) {
      const records = compression ? await gzip(encodeRecords(messages)) : encodeRecords(messages);
      const header = batchHeader(records, messages.length, compression, Date.now());
      request.writeInt32(partition).writeInt32(header.length + records.length);
      request.writeBuffer(header).writeBuffer(records);
    }
  }
  return request;
}

// Every later version of the request is this one under another number.
replace<(produce: Produce) => object>('protocol/requests/produce/v3/request', (original) => (produce) => ({
  ...original(produce),
  encode: () => encodeProduce(produce),
}));

export const kafkajs = require('kafkajs') as typeof Kafkajs;

/** The internal client on which kafkajs builds its admin, producer and consumer. */
export function createCluster(client: Kafkajs.Kafka): Kafkajs.Cluster {
  const key = Object.getOwnPropertySymbols(client).find(({ description }) => description === 'private:Kafka:createCluster');
  const create = Reflect.get(client, key ?? '') as (options: object) => Kafkajs.Cluster;
  return create({ allowAutoTopicCreation: false, metadataMaxAge: 300_000 });
}
