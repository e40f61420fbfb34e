import decodeBatch from 'kafkajs/src/protocol/recordBatch/v0/decoder.js';
import Decoder from 'kafkajs/src/protocol/decoder.js';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { deliveriesOf } from '../../../src/backends/topics/kafka/deliveries.js';
import { readBatches } from '../../../src/backends/topics/kafka/fetch.js';
import { batchHeader, batchTimes, encodeRecords } from '../../../src/backends/topics/kafka/records.js';
import { forAll } from '../../support/property.js';

/** A batch that spans the offsets `first` to `last`, as compaction leaves it if it has fewer messages than that. */
function batch(first, last, messages) {
  const times = batchTimes([...messages, {}], 1_767_225_600_000);
  const records = encodeRecords(messages, times);
  const header = batchHeader(records, messages.length, 0, times);
  header.writeBigInt64BE(BigInt(first));
  header.writeInt32BE(last - first, 23);
  return Buffer.concat([header, records]);
}

const read = (...batches) => readBatches(Buffer.concat(batches), { bytes: 1e6 });

test('offsets that were compacted away are passed, and a batch that was cut off is left for the next fetch', async () => {
  const message = { key: 'key', value: 'value' };
  const batches = await read(batch(0, 4, [message, message]), batch(7, 9, []), batch(10, 10, [message]).subarray(0, -1));
  expect(batches.map(({ offset }) => offset)).toEqual(['4', '9']);
  expect(deliveriesOf(batches, 3, 1).map(({ position }) => position)).toEqual(['3:1']);
});

const bytes = fc.option(
  fc.oneof(
    fc.string({ unit: 'binary' }),
    fc.constantFrom(63, 64, 8192).map((length) => 'x'.repeat(length)),
  ),
);
const message = fc.record({
  key: bytes,
  value: bytes,
  headers: fc.dictionary(fc.constantFrom('a', 'é', 'trace-id'), fc.oneof(bytes, fc.array(bytes, { maxLength: 3 }))),
  timestamp: fc.nat().map((value) => String(value * 1000)),
});

test("a message has the fields that kafkajs's decoder gives it", () =>
  forAll(
    fc.tuple(
      fc.array(message, { maxLength: 4 }),
      fc.maxSafeNat().map((n) => n % 2 ** 50),
      fc.boolean(),
    ),
    async ([messages, first, isBrokersTime]) => {
      const encoded = batch(first, first + messages.length, messages);
      encoded.writeInt16BE(isBrokersTime ? 8 : 0, 21);
      const fields = ({ position, offset, key, value, headers, timestamp }) =>
        JSON.stringify([position ?? `0:${offset}`, key, value, headers, timestamp]);
      const { records } = await decodeBatch(new Decoder(encoded));
      expect(deliveriesOf(await read(encoded), 0, 0).map(fields)).toEqual(records.map(fields));
    },
  ));

test('a header may have the name of any property that objects inherit', async () => {
  for (const value of [Buffer.from('one'), null, [Buffer.from('one'), Buffer.from('two')]]) {
    const headers = Object.getOwnPropertyNames(Object.prototype).map((name) => [name, value]);
    const [delivery] = deliveriesOf(
      await read(batch(0, 0, [{ key: null, value: null, headers: Object.fromEntries(headers) }])),
      0,
      0,
    );
    expect(Object.entries(delivery.headers)).toEqual(headers);
    expect([delivery.header('valueOf'), delivery.header('other')]).toEqual([value ? 'one' : '', undefined]);
  }
});
