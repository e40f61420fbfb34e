// Decompresses a record batch in each of Kafka's codecs, up to a limit.
import { errorCode, Failure } from '../../../core/failure.js';
import { gunzip } from '../../../core/gzip.js';
import { unzstd } from '../../../core/zstd.js';

export const MAX_BATCH_BYTES = 64 * 2 ** 20;

const tooLarge = (): Failure => new Failure('too_large', `unpacks to more than ${MAX_BATCH_BYTES / 2 ** 20} MiB`);

function checkSize(bytes: number): void {
  if (bytes > MAX_BATCH_BYTES) throw tooLarge();
}

function gzip(data: Buffer): Promise<Buffer> {
  return gunzip(data, MAX_BATCH_BYTES).catch((error: unknown) => {
    throw errorCode(error) === 'ERR_BUFFER_TOO_LARGE' ? tooLarge() : error;
  });
}

const XERIAL_MAGIC = Buffer.from('\x82SNAPPY\0', 'latin1');
const XERIAL_HEADER_BYTES = 16;

/** Java writes a header and then blocks, each after its length. librdkafka writes one bare block. */
function snappyBlocks(data: Buffer): Buffer[] {
  if (!data.subarray(0, XERIAL_MAGIC.length).equals(XERIAL_MAGIC)) return [data];
  const blocks: Buffer[] = [];
  for (let at = XERIAL_HEADER_BYTES; at < data.length;) blocks.push(data.subarray(at + 4, (at += 4 + data.readUInt32BE(at))));
  return blocks;
}

/** A block begins with its unpacked size, as a varint. */
function snappySize(block: Buffer, at = 0): number {
  const byte = block.readUInt8(at);
  return byte < 0x80 || at === 4 ? byte : byte - 0x80 + 0x80 * snappySize(block, at + 1);
}

async function snappy(data: Buffer): Promise<Buffer> {
  const { snappyUncompress } = await import('hyparquet');
  let bytes = 0;
  const blocks = snappyBlocks(data).map((block) => {
    checkSize((bytes += snappySize(block)));
    const output = Buffer.alloc(snappySize(block));
    snappyUncompress(block, output);
    return output;
  });
  return Buffer.concat(blocks);
}

const LZ4_MAX_RATIO = 255;

/** The most bytes that an LZ4 frame can unpack to, going by the headers of its blocks. */
function lz4Bound(frame: Buffer): number {
  const [flags, maxBlockBytes] = [frame.readUInt8(4), 2 ** (8 + 2 * ((frame.readUInt8(5) >> 4) & 7))];
  const [checksumBytes, contentSizeBytes, dictionaryBytes] = [flags & 0x10 ? 4 : 0, flags & 0x08 ? 8 : 0, flags & 0x01 ? 4 : 0];
  let bound = 0;
  for (let at = 7 + contentSizeBytes + dictionaryBytes; frame.readUInt32LE(at) !== 0;) {
    const bytes = frame.readUInt32LE(at) & 0x7fffffff;
    bound += Math.min(maxBlockBytes, bytes * LZ4_MAX_RATIO);
    at += 4 + bytes + checksumBytes;
  }
  return bound;
}

async function lz4(frame: Buffer): Promise<Buffer> {
  // The library has no limit of its own. Producers fill every block but the last, so the bound is close.
  checkSize(lz4Bound(frame));
  const { decompressFrameSync } = await import('lz4-napi');
  return decompressFrameSync(frame);
}

async function zstd(frame: Buffer): Promise<Buffer> {
  // For a frame of a single segment the decoder allocates the stated size at once. Brokers limit the window of any other frame.
  const statesLargeSegment = (frame.readUInt8(4) & 0xa3) === 0xa0;
  if (statesLargeSegment) checkSize(frame.readUInt32LE(5));
  const blocks: Buffer[] = [];
  let bytes = 0;
  for await (const block of unzstd([frame])) {
    checkSize((bytes += block.length));
    blocks.push(block);
  }
  return Buffer.concat(blocks);
}

/** Each codec, by its number in a batch's attributes. It rejects with the code `too_large` beyond `MAX_BATCH_BYTES`. */
export const DECOMPRESSORS: Record<number, (data: Buffer) => Promise<Buffer>> = { 1: gzip, 2: snappy, 3: lz4, 4: zstd };
