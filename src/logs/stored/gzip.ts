// The frame around deflate is read here, since zlib's gunzip drops the last of its output when it meets an error.
import { crc32, createInflateRaw } from 'node:zlib';
import type { Bytes } from './bytes.js';

const PIECE_BYTES = 262_144;
const FLAGS = { headerCrc: 2, extra: 4, name: 8, comment: 16 };

/** Takes one deflate stream, or all the input if that ends first. The caller checks the length. */
export async function* inflate(input: Bytes): AsyncGenerator<Buffer> {
  const zlib = createInflateRaw({ chunkSize: PIECE_BYTES });
  const state: { isBusy?: boolean; error?: Error; wake?: () => void } = {};
  zlib.on('readable', () => state.wake?.()).on('error', (error) => ((state.error = error), state.wake?.()));
  try {
    for (let isOver = false; !isOver && !(await input.isAtEnd());) {
      const [piece, before] = [(await input.ahead(1)).subarray(0, PIECE_BYTES), zlib.bytesWritten];
      state.isBusy = true;
      zlib.write(piece, () => ((state.isBusy = false), state.wake?.()));
      for (let part; (part = zlib.read() as Buffer | null) ?? state.isBusy;) {
        if (part) yield part;
        else if (state.error) break;
        else await new Promise<void>((resolve) => (state.wake = resolve));
      }
      if (state.error) throw state.error;
      input.skip(zlib.bytesWritten - before);
      isOver = zlib.bytesWritten - before < piece.length;
    }
  } finally {
    zlib.destroy();
  }
}

/** Passes the bytes on, and then returns their CRC-32 and their number. */
export async function* measured(parts: AsyncIterable<Buffer>): AsyncGenerator<Buffer, [number, number]> {
  let [crc, length] = [0, 0];
  for await (const part of parts) {
    [crc, length] = [crc32(part, crc), length + part.length];
    yield part;
  }
  return [crc, length];
}

/** Takes one member of a gzip file. */
export async function* gunzip(input: Bytes): AsyncGenerator<Buffer> {
  const flags = (await input.take(10)).readUInt8(3);
  if (flags & FLAGS.extra) await input.take((await input.take(2)).readUInt16LE());
  for (const text of [FLAGS.name, FLAGS.comment])
    for (let length = 0; flags & text && (await input.take(1))[0] !== 0;)
      if (++length > 65_536) throw new Error('its header has no end');
  if (flags & FLAGS.headerCrc) await input.take(2);
  const [crc, length] = yield* measured(inflate(input));
  const trailer = await input.take(8);
  if (trailer.readUInt32LE(0) !== crc || trailer.readUInt32LE(4) !== length % 2 ** 32) throw new Error('its checksum is wrong');
}
