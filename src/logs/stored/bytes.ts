// Reads a stream as a parser needs it: by looking ahead, and by taking a given number of bytes.

const NOTHING: Buffer = Buffer.alloc(0);
const ZEROS = Buffer.alloc(4096);

/** The stream's error is thrown only once all the bytes before it have been taken, and then at every further read. */
export class Bytes {
  /** How many bytes have been taken. */
  position = 0;
  private held = NOTHING;
  private end?: { error?: unknown };
  private readonly parts: AsyncIterator<Buffer>;

  constructor(stream: AsyncIterable<Buffer>) {
    this.parts = stream[Symbol.asyncIterator]();
  }

  /** The bytes ahead, which are at least `count` unless the stream ends or fails. None is taken. */
  async ahead(count: number): Promise<Buffer> {
    const parts = this.held.length > 0 ? [this.held] : [];
    for (let length = this.held.length; length < count && !this.end;) {
      try {
        const part = await this.parts.next();
        if (part.done) this.end = {};
        else {
          parts.push(part.value);
          length += part.value.length;
        }
      } catch (error) {
        this.end = { error };
      }
    }
    return (this.held = parts.length > 1 ? Buffer.concat(parts) : (parts[0] ?? NOTHING));
  }

  /** The bytes ahead, once `enough` holds of them or the stream ends or fails. */
  async aheadUntil(enough: (head: Buffer) => boolean): Promise<Buffer> {
    while (!this.end && !enough(this.held)) await this.ahead(this.held.length + 1);
    return this.held;
  }

  /** Takes `count` of the bytes that `ahead` gave. */
  skip(count: number): void {
    this.position += count;
    this.held = this.held.subarray(count);
  }

  /** Throws the stream's error, if it has failed. */
  check(): void {
    if (this.end && 'error' in this.end) throw this.end.error;
  }

  /** Takes exactly `count` bytes. */
  async take(count: number): Promise<Buffer> {
    const bytes = await this.ahead(count);
    if (bytes.length < count) this.throwCutOff();
    this.skip(count);
    return bytes.subarray(0, count);
  }

  throwCutOff(): never {
    this.check();
    throw new Error('it is cut off');
  }

  async isAtEnd(): Promise<boolean> {
    if ((await this.ahead(1)).length > 0) return false;
    this.check();
    return true;
  }

  /** Takes the bytes up to the position `end`, or else all, in pieces of at most `most`. */
  async *until(end = Infinity, most = Infinity): AsyncGenerator<Buffer> {
    while (this.position < end && !(await this.isAtEnd())) {
      const piece = this.held.subarray(0, Math.min(most, end - this.position));
      this.skip(piece.length);
      yield piece;
    }
    if (this.position < end && end < Infinity) this.throwCutOff();
  }

  /** Takes the zeros ahead, but stops soon after `most`. Resolves to their number. */
  async skipZeros(most = Infinity): Promise<number> {
    const start = this.position;
    for (let zeros = 0; this.position - start <= most && (await this.ahead(1))[0] === 0; zeros = 0) {
      const { held } = this;
      while (held.subarray(zeros, zeros + ZEROS.length).equals(ZEROS)) zeros += ZEROS.length;
      while (held[zeros] === 0) zeros++;
      this.skip(zeros);
    }
    return this.position - start;
  }

  async close(): Promise<void> {
    await this.parts.return?.();
  }
}
