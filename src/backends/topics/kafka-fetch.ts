// Which records a fetch yields. kafkajs decodes each record; this decides how much is unpacked at once, and what is hidden.
import type { RecordBatchEntry } from 'kafkajs';
import { Failure, isFailure } from '../../core/failure.js';
import { DECOMPRESSORS } from './kafka-codecs.js';
import { BATCH_HEADER_BYTES } from './kafka-records.js';

export interface FetchedRecord extends Pick<RecordBatchEntry, 'offset' | 'key' | 'value' | 'timestamp' | 'headers'> {
  /** kafkajs moves past a control record without delivering it. */
  isControlRecord: boolean;
  batchContext: { producerId: string; inTransaction: boolean };
  /** Why the batch could not be unpacked. This one record then stands for the batch, and has its bytes as the value. */
  unreadable?: string;
}

export interface FetchedPartition {
  messages: FetchedRecord[];
  abortedTransactions?: { producerId: string; firstOffset: string }[];
}

/** Decodes the records of an uncompressed batch. */
type DecodeBatch = (batch: Buffer) => Promise<FetchedRecord[]>;

/** Where the fields of a batch's header begin. */
const AT = { length: 8, attributes: 21, lastOffsetDelta: 23, producerId: 43, count: 57 };
const [CODEC_MASK, TRANSACTIONAL_FLAG] = [0x07, 0x10];

const MAX_BATCH_RECORDS = 500_000;
/** Once a fetch has unpacked this much, its remaining batches are left for the next fetch. */
export const FETCH_BUDGET_BYTES = 16 * 2 ** 20;

async function unpack(batch: Buffer): Promise<Buffer> {
  if (batch.readInt32BE(AT.count) > MAX_BATCH_RECORDS)
    throw new Failure('too_large', `has more than ${MAX_BATCH_RECORDS} messages`);
  const attributes = batch.readInt16BE(AT.attributes);
  const decompress = DECOMPRESSORS[attributes & CODEC_MASK];
  if (!decompress || batch.length === BATCH_HEADER_BYTES) return batch;
  const plain = Buffer.concat([batch.subarray(0, BATCH_HEADER_BYTES), await decompress(batch.subarray(BATCH_HEADER_BYTES))]);
  plain.writeInt32BE(plain.length - AT.length - 4, AT.length);
  plain.writeInt16BE(attributes & ~CODEC_MASK, AT.attributes);
  return plain;
}

/** An empty record at the batch's last offset. */
function placeholder(batch: Buffer): FetchedRecord {
  return {
    offset: String(batch.readBigInt64BE(0) + BigInt(batch.readInt32BE(AT.lastOffsetDelta))),
    key: null,
    value: null,
    timestamp: '-1',
    headers: {},
    isControlRecord: true,
    batchContext: {
      producerId: String(batch.readBigInt64BE(AT.producerId)),
      inTransaction: (batch.readInt16BE(AT.attributes) & TRANSACTIONAL_FLAG) !== 0,
    },
  };
}

/** The records of one partition's `batches`. All the partitions of a fetch share its `budget`. */
export async function readBatches(batches: Buffer, budget: { bytes: number }, decode: DecodeBatch): Promise<FetchedRecord[]> {
  const records: FetchedRecord[] = [];
  for (let at = 0; budget.bytes > 0 && at + BATCH_HEADER_BYTES <= batches.length;) {
    const batch = batches.subarray(at, (at += AT.length + 4 + batches.readUInt32BE(at + AT.length)));
    // The broker cuts the last batch off at the size that was asked for.
    if (at > batches.length) break;
    const last = placeholder(batch);
    try {
      const plain = await unpack(batch);
      budget.bytes -= plain.length;
      for (const record of await decode(plain)) records.push(record);
      // Compaction may have removed the batch's last records, or all of them. The consumer must still move past their offsets.
      if (records.at(-1)?.offset !== last.offset) records.push(last);
    } catch (error) {
      if (!isFailure(error, 'too_large')) throw error;
      budget.bytes = 0;
      const unreadable = `The batch at offsets ${batch.readBigInt64BE(0)} to ${last.offset} ${error.message}`;
      records.push({ ...last, isControlRecord: false, value: batch, unreadable });
    }
  }
  return records;
}

/**
 * Turns the messages of aborted transactions into control records. kafkajs's own filter lets some through: it expects the
 * transactions in order of their first offsets, and takes any message whose key is four zero bytes for the end of one.
 */
export function hideAborted(partition: FetchedPartition): void {
  const waiting = (partition.abortedTransactions ?? []).sort((a, b) => Number(b.firstOffset) - Number(a.firstOffset));
  if (waiting.length === 0) return;
  const aborting = new Set<string>();
  for (const record of partition.messages) {
    for (let next = waiting.at(-1); next && Number(next.firstOffset) <= Number(record.offset); next = waiting.at(-1)) {
      aborting.add(next.producerId);
      waiting.pop();
    }
    const { producerId, inTransaction } = record.batchContext;
    const isMarker = record.isControlRecord && record.key !== null;
    if (isMarker) aborting.delete(producerId);
    else if (inTransaction && aborting.has(producerId)) record.isControlRecord = true;
  }
  partition.abortedTransactions = [];
}

/**
 * kafkajs collects headers in a plain object, so it takes an inherited property such as `constructor` for an earlier value of the
 * header with that name. This removes that value.
 */
export function ownHeaders({ headers }: FetchedRecord): FetchedRecord['headers'] {
  for (const name in headers) {
    const values = headers[name];
    if (name in Object.prototype && Array.isArray(values)) headers[name] = values.length === 2 ? values[1] : values.slice(1);
  }
  return headers;
}
