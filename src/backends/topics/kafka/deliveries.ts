// Decodes the records of a batch. kafkajs makes a dozen objects for each; this makes one, and reads a field when it is asked for.
import type { FetchedBatch } from './fetch.js';
import { AT, BATCH_HEADER_BYTES } from './records.js';
import type { Delivery } from '../topics.js';

const LOG_APPEND_TIME_FLAG = 0x08;

function cutShort(): never {
  throw new RangeError('A record batch is cut short');
}

class Reader {
  constructor(
    readonly bytes: Buffer,
    public at: number,
  ) {}

  varint(): number {
    let value = 0;
    for (let scale = 1, byte = 0x80; byte >= 0x80; scale *= 0x80) {
      byte = this.bytes[this.at++] ?? cutShort();
      value += (byte & 0x7f) * scale;
    }
    return value % 2 === 0 ? value / 2 : -(value + 1) / 2;
  }

  /** Some bytes, after their length. */
  field(): Buffer | null {
    const length = this.varint();
    return length < 0 ? null : this.bytes.subarray(this.at, (this.at += length));
  }

  text(): string {
    const length = this.varint();
    return length < 0 ? '' : this.bytes.toString('utf8', this.at, (this.at += length));
  }

  /** Whether the next field is this ASCII text. It makes no string. */
  fieldIs(text: string): boolean {
    const length = this.varint();
    let same = 0;
    while (same < length && this.bytes[this.at + same] === text.charCodeAt(same)) same++;
    this.at += Math.max(0, length);
    return same === length && length === text.length;
  }

  skipField(): this {
    const length = this.varint();
    this.at += Math.max(0, length);
    return this;
  }
}

class KafkaDelivery implements Delivery {
  readonly value: Buffer | null;
  private readonly keyAt: number;
  private readonly headersAt: number;

  /** `reader` is at the record's key. */
  constructor(
    private readonly batch: Buffer,
    reader: Reader,
    private readonly partition: number,
    private readonly offset: number,
    private readonly delayMs: number,
  ) {
    this.keyAt = reader.at;
    this.value = reader.skipField().field();
    this.headersAt = reader.at;
  }

  get position(): string {
    return `${this.partition}:${this.offset}`;
  }

  get key(): Buffer | null {
    return new Reader(this.batch, this.keyAt).field();
  }

  get timestamp(): string {
    const { batch } = this;
    if (batch.readInt16BE(AT.attributes) & LOG_APPEND_TIME_FLAG) return String(batch.readBigInt64BE(AT.maxTime));
    return String(batch.readBigInt64BE(AT.firstTime) + BigInt(this.delayMs));
  }

  get headers(): Delivery['headers'] {
    const reader = new Reader(this.batch, this.headersAt);
    const headers = new Map<string, Buffer[]>();
    for (let left = reader.varint(); left > 0; left--) {
      const [name, value] = [reader.text(), reader.field() as Buffer];
      if (!headers.get(name)?.push(value)) headers.set(name, [value]);
    }
    return Object.fromEntries(Array.from(headers, ([name, values]) => [name, values.length > 1 ? values : values[0]]));
  }

  header(name: string): string | undefined {
    const reader = new Reader(this.batch, this.headersAt);
    for (let left = reader.varint(); left > 0; left--) {
      if (reader.fieldIs(name)) return reader.text();
      reader.skipField();
    }
    return undefined;
  }
}

/** The messages of one partition's batches, from the offset `first` on. */
export function deliveriesOf(batches: FetchedBatch[], partition: number, first: number): Delivery[] {
  const deliveries: Delivery[] = [];
  for (const { records: batch, offset: last, key, value, timestamp, unreadable } of batches) {
    if (!batch) {
      deliveries.push({ position: `${partition}:${last}`, key, value, timestamp, unreadable, header: () => undefined });
      continue;
    }
    const base = Number(batch.readBigInt64BE(0));
    const reader = new Reader(batch, BATCH_HEADER_BYTES);
    for (let left = batch.readInt32BE(AT.count); left > 0; left--) {
      const end = reader.varint() + reader.at;
      // A record's attributes are unused.
      reader.at++;
      const delayMs = reader.varint();
      const offset = base + reader.varint();
      if (offset >= first) deliveries.push(new KafkaDelivery(batch, reader, partition, offset, delayMs));
      reader.at = end;
    }
  }
  return deliveries;
}
