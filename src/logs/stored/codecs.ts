// Tells a compressed stream by its start, and undoes the compression.
/* eslint-disable no-control-regex */
import { unzstd } from '../../core/zstd.js';
import type { Bytes } from './bytes.js';
import { bunzip2 } from './bzip2.js';
import { damaged } from './damage.js';
import { gunzip } from './gzip.js';
import { unxz } from './xz.js';

export interface Codec {
  name: string;
  /** It is tested on the first `SIGNATURE_BYTES`, as Latin-1. */
  signature: RegExp;
  /** Takes one member, or several. */
  decode: (input: Bytes) => AsyncIterable<Buffer>;
}

export const SIGNATURE_BYTES = 10;

export const CODECS = {
  gzip: { name: 'gzip', signature: /^\x1f\x8b/, decode: gunzip },
  bzip2: { name: 'bzip2', signature: /^BZh[1-9](?:1AY&SY|\x17rE8P\x90)/, decode: bunzip2 },
  xz: { name: 'xz', signature: /^\xfd7zXZ/, decode: unxz },
  zstd: {
    name: 'zstd',
    // The second kind of frame is one to skip, with which pzstd begins.
    signature: /^(?:\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)/,
    decode: (input) => unzstd(input.until(Infinity, 65_536)),
  },
} satisfies Record<string, Codec>;

export function codecOf(head: Buffer): Codec | undefined {
  const start = head.toString('latin1', 0, SIGNATURE_BYTES);
  return Object.values(CODECS).find(({ signature }) => signature.test(start));
}

/** Takes all the input: members one after another, with zeros between or after them. What was unpacked comes before any error. */
export async function* decode(codec: Codec, input: Bytes): AsyncGenerator<Buffer> {
  try {
    do {
      if (codecOf(await input.ahead(SIGNATURE_BYTES)) !== codec) throw new Error('other bytes follow its end');
      yield* codec.decode(input);
      await input.skipZeros();
    } while (!(await input.isAtEnd()));
  } catch (error) {
    throw damaged(`${codec.name} data`, error);
  }
}
