// Calls unbzip2-stream's decoder for one block at a time. The package's own stream unpacks all that it is given at once.
import { loadPackage } from '../../core/lazy.js';
import type { Bytes } from './bytes.js';

/** Takes this many bits, or with `null` those up to the next byte. */
type Bits = (count: number | null) => number;

interface Library {
  /** Returns the size of a block, in 100,000 bytes. */
  header(bits: Bits): number;
  /** Returns the stream's checksum so far, or `null` at its end. */
  decompress(bits: Bits, write: (byte: number) => void, table: Int32Array, size: number, checksum: number): number | null;
}

/** 900,000 symbols of 20 bits each, and their tables. */
const MAX_BLOCK_BYTES = 2_400_000;
const PIECE_BYTES = 262_144;

/** Takes one stream of a bzip2 file. */
export async function* bunzip2(input: Bytes): AsyncGenerator<Buffer> {
  const library = loadPackage('unbzip2-stream/lib/bzip2.js') as Library;
  let [block, bit] = [await input.take(4), 0];
  const bits: Bits = (count) => {
    if (count === null) return (bit = (bit + 7) & ~7);
    if (count > 24) return (bits(16) << 16) | bits(count - 16);
    const at = bit >>> 3;
    const word = ((block[at] ?? 0) << 24) | ((block[at + 1] ?? 0) << 16) | ((block[at + 2] ?? 0) << 8) | (block[at + 3] ?? 0);
    const value = (word << (bit & 7)) >>> (32 - count);
    if ((bit += count) > 8 * block.length) input.throwCutOff();
    return value;
  };
  const table = new Int32Array(100_000 * library.header(bits));
  const pieces: Buffer[] = [];
  let [piece, length] = [Buffer.allocUnsafe(PIECE_BYTES), 0];
  function endPiece(): void {
    pieces.push(piece.subarray(0, length));
    [piece, length] = [Buffer.allocUnsafe(PIECE_BYTES), 0];
  }
  function write(byte: number): void {
    piece[length++] = byte;
    if (length === PIECE_BYTES) endPiece();
  }
  for (let checksum: number | null = 0; checksum !== null;) {
    [block, bit] = [await input.ahead(MAX_BLOCK_BYTES), bit & 7];
    try {
      checksum = library.decompress(bits, write, table, table.length, checksum);
    } catch (error) {
      // The library's messages are jokes, such as "meh".
      throw error instanceof Error && error.name === 'Bzip2Error' ? new Error('a block or its checksum is wrong') : error;
    }
    input.skip(bit >>> 3);
    if (length > 0) endPiece();
    yield* pieces.splice(0);
  }
}
