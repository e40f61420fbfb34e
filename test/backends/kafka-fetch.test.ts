import decodeBatch from 'kafkajs/src/protocol/recordBatch/v0/decoder.js';
import Decoder from 'kafkajs/src/protocol/decoder.js';
import { expect, test } from 'vitest';
import { ownHeaders, readBatches } from '../../src/backends/topics/kafka-fetch.js';
import { batchHeader, batchTimes, encodeRecords } from '../../src/backends/topics/kafka-records.js';

/** A batch that spans the offsets `first` to `last`, as compaction leaves it if it has fewer messages than that. */
function batch(first, last, messages) {
  const times = { ...batchTimes([{}], 0), each: [] };
  const records = encodeRecords(messages, times);
  const header = batchHeader(records, messages.length, 0, times);
  header.writeBigInt64BE(BigInt(first));
  header.writeInt32BE(last - first, 23);
  return Buffer.concat([header, records]);
}

const read = (...batches) =>
  readBatches(Buffer.concat(batches), { bytes: 1e6 }, async (bytes) => (await decodeBatch(new Decoder(bytes))).records);

test('offsets that were compacted away are passed, and a batch that was cut off is left for the next fetch', async () => {
  const message = { key: 'key', value: 'value' };
  const records = await read(batch(0, 4, [message]), batch(7, 9, []), batch(10, 10, [message]).subarray(0, -1));
  expect(records.map(({ offset, isControlRecord }) => [offset, isControlRecord])).toEqual([
    ['0', false],
    ['4', true],
    ['9', true],
  ]);
});

test('a header may have the name of any property that objects inherit', async () => {
  for (const value of [Buffer.from('one'), null, [Buffer.from('one'), Buffer.from('two')]]) {
    const headers = Object.getOwnPropertyNames(Object.prototype).map((name) => [name, value]);
    const [record] = await read(batch(0, 0, [{ key: null, value: null, headers: Object.fromEntries(headers) }]));
    expect(Object.entries(ownHeaders(record))).toEqual(headers);
  }
});
