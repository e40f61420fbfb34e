// kafkajs's own encoder and partitioner are the oracles: this file does not load the module that replaces them.
import { createRequire } from 'node:module';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { batchHeader, batchTimes, encodeRecords, murmur2, recordSize } from '../../../src/backends/topics/kafka/records.js';
import { sum } from '../../../src/core/collections.js';
import { forAll } from '../../support/property.js';

const original = (name) => createRequire(import.meta.url)(`kafkajs/src/${name}`);
const Record = original('protocol/recordBatch/record/v0');

const bytes = fc.oneof(
  fc.string({ unit: 'binary' }),
  fc.uint8Array().map(Buffer.from),
  // Around the lengths at which a varint grows.
  fc.constantFrom(63, 64, 8191, 8192).map((length) => 'x'.repeat(length)),
);
const headers = fc.dictionary(fc.constantFrom('a', 'é', 'trace-id'), fc.oneof(bytes, fc.array(bytes, { maxLength: 3 })));
const timestamp = fc.nat().map((value) => String(value * 1000));
const message = fc.record(
  { key: fc.option(bytes), value: fc.option(bytes), headers, timestamp },
  { requiredKeys: ['key', 'value'] },
);

test('a batch has the bytes that kafkajs gives it, and is no larger than its records were weighed', () =>
  forAll(fc.array(message, { minLength: 1, maxLength: 70, size: 'max' }), async (messages) => {
    const now = 1_767_225_600_000;
    const stamps = messages.map(({ timestamp = now }) => Number(timestamp));
    const [firstTimestamp, maxTimestamp] = [Math.min(...stamps), Math.max(...stamps)];
    const wanted = await original('protocol/recordBatch/v0').RecordBatch({
      records: messages.map((one, offsetDelta) =>
        Record({ ...one, offsetDelta, timestampDelta: stamps[offsetDelta] - firstTimestamp }),
      ),
      ...{ firstTimestamp, maxTimestamp, lastOffsetDelta: messages.length - 1 },
    });
    const times = batchTimes(messages, now);
    const records = encodeRecords(messages, times);
    expect(Buffer.concat([batchHeader(records, messages.length, 0, times), records]).equals(wanted.buffer)).toBe(true);
    expect(records.length).toBeLessThanOrEqual(sum(messages.map(recordSize)));
  }));

test('a key has the hash that kafkajs and Java give it', () =>
  forAll(bytes, (key) => expect(murmur2(key)).toBe(original('producer/partitioners/default/murmur2')(key))));
