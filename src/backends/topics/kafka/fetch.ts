// Which record batches a fetch yields: how much is unpacked at once, and what is hidden.
import { Failure, isFailure } from '../../../core/failure.js';
import { DECOMPRESSORS } from './codecs.js';
import { AT, BATCH_HEADER_BYTES } from './records.js';

/** kafkajs is given each record batch as if it were one message, at the batch's last offset. */
export interface FetchedBatch {
  offset: string;
  /** The unpacked batch. A message of the formats from before Kafka 0.11 has its own key, value and timestamp instead. */
  records?: Buffer;
  key: Buffer | null;
  value: Buffer | null;
  timestamp?: string;
  /** kafkajs moves past a control record without delivering it. */
  isControlRecord: boolean;
  /** Present if the batch belongs to a transaction. A marker ends one. */
  transaction?: { producerId: string; isMarker: boolean };
  /** Why the batch could not be unpacked. Its bytes are then the value. */
  unreadable?: string;
}

export interface FetchedPartition {
  messages: FetchedBatch[];
  abortedTransactions?: { producerId: string; firstOffset: string }[];
}

const [CODEC_MASK, TRANSACTIONAL_FLAG, CONTROL_FLAG] = [0x07, 0x10, 0x20];

const MAX_BATCH_RECORDS = 500_000;
/** Once a fetch has unpacked this much, its remaining batches are left for the next fetch. */
export const FETCH_BUDGET_BYTES = 16 * 2 ** 20;

async function unpack(batch: Buffer): Promise<Buffer> {
  if (batch.readInt32BE(AT.count) > MAX_BATCH_RECORDS)
    throw new Failure('too_large', `has more than ${MAX_BATCH_RECORDS} messages`);
  const decompress = DECOMPRESSORS[batch.readInt16BE(AT.attributes) & CODEC_MASK];
  if (!decompress || batch.length === BATCH_HEADER_BYTES) return batch;
  return Buffer.concat([batch.subarray(0, BATCH_HEADER_BYTES), await decompress(batch.subarray(BATCH_HEADER_BYTES))]);
}

function describeBatch(batch: Buffer): FetchedBatch {
  const attributes = batch.readInt16BE(AT.attributes);
  const isControlRecord = (attributes & CONTROL_FLAG) !== 0;
  const isMarker = isControlRecord && batch.readInt32BE(AT.count) > 0;
  return {
    // Compaction may have removed the batch's last records, or all of them. The consumer still moves past their offsets.
    offset: String(batch.readBigInt64BE(0) + BigInt(batch.readInt32BE(AT.lastOffsetDelta))),
    key: null,
    value: null,
    isControlRecord,
    transaction:
      attributes & TRANSACTIONAL_FLAG ? { producerId: String(batch.readBigInt64BE(AT.producerId)), isMarker } : undefined,
  };
}

/** Splits and unpacks one partition's `batches`. All the partitions of a fetch share its `budget`. */
export async function readBatches(batches: Buffer, budget: { bytes: number }): Promise<FetchedBatch[]> {
  const fetched: FetchedBatch[] = [];
  for (let at = 0; budget.bytes > 0 && at + BATCH_HEADER_BYTES <= batches.length;) {
    const batch = batches.subarray(at, (at += AT.length + 4 + batches.readUInt32BE(at + AT.length)));
    // The broker cuts the last batch off at the size that was asked for.
    if (at > batches.length) break;
    const described = describeBatch(batch);
    try {
      described.records = await unpack(batch);
      budget.bytes -= described.records.length;
    } catch (error) {
      if (!isFailure(error, 'too_large')) throw error;
      budget.bytes = 0;
      described.value = batch;
      described.unreadable = `The batch at offsets ${batch.readBigInt64BE(0)} to ${described.offset} ${error.message}`;
    }
    fetched.push(described);
  }
  return fetched;
}

/**
 * Turns the batches of aborted transactions into control records. kafkajs's own filter lets some through: it expects the
 * transactions in order of their first offsets, and takes any message whose key is four zero bytes for the end of one.
 */
export function hideAborted(partition: FetchedPartition): void {
  const waiting = (partition.abortedTransactions ?? []).sort((a, b) => Number(b.firstOffset) - Number(a.firstOffset));
  if (waiting.length === 0) return;
  const aborting = new Set<string>();
  for (const batch of partition.messages) {
    for (let next = waiting.at(-1); next && Number(next.firstOffset) <= Number(batch.offset); next = waiting.at(-1)) {
      aborting.add(next.producerId);
      waiting.pop();
    }
    const { transaction } = batch;
    if (transaction?.isMarker) aborting.delete(transaction.producerId);
    else if (transaction && aborting.has(transaction.producerId)) batch.isControlRecord = true;
  }
  partition.abortedTransactions = [];
}
