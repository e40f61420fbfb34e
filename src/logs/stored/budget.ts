// The limits on what one file, stream or object may unpack to.
import { Failure } from '../../core/failure.js';

/** Each compression and each archive is a layer, so a gzipped log in a .tar.gz has three. */
export const MAX_LAYERS = 8;
const MAX_MEMBERS = 1_000_000;

/** Logs with times in them stay well below this ratio, and a run of one byte is above it in all codecs but gzip. */
const MAX_RATIO = 5000;
const FREE_MB = 256;

const tooLarge = (message: string): Failure =>
  new Failure('too_large', message, { remedy: 'If you trust it, unpack it yourself and search what comes out.' });

export const tooDeep = (): Failure => tooLarge(`It is packed in more than ${MAX_LAYERS} layers`);

/** Once a limit is passed, nothing more of the place is read. */
export class Budget {
  private members = 0;
  private bytes = 0;
  private failure?: Failure;

  /** `taken` gives how many of the place's own bytes have been used so far. */
  constructor(private readonly taken: () => number) {}

  check(): void {
    if (this.failure) throw this.failure;
  }

  countMember(): void {
    if (++this.members > MAX_MEMBERS) this.failure ??= tooLarge(`It has more than ${MAX_MEMBERS.toLocaleString('en')} members`);
    this.check();
  }

  /** Counts the output of one layer. */
  async *unpacked(parts: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    for await (const part of parts) {
      if ((this.bytes += part.length) > FREE_MB * 2 ** 20 + MAX_RATIO * this.taken())
        this.failure ??= tooLarge(`It unpacks to more than ${MAX_RATIO.toLocaleString('en')} times its size`);
      this.check();
      yield part;
    }
  }
}
