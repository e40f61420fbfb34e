// Turns a stream of bytes into the records of a log.
import { getBOMEncoding } from '@exodus/bytes/encoding-lite.js';
import { Failure } from '../core/failure.js';
import { whyNotText } from './binary.js';
import { brokenOff, MAX_RECORD_BYTES, passed, type LogRecord, type Reader } from './log.js';
import { isTellingLine } from './readers/index.js';
import { peek } from './stored/peek.js';

/** How much of a log's start shows its format. */
export const SAMPLE_BYTES = 262_144;

/**
 * Text is made of this many bytes at a time. A small piece is cheap to make and to drop. One that is kept until it is written is large
 * enough for the garbage collector to leave it in its place.
 */
const PIECE_BYTES = { dropped: 65_536, kept: 262_144 };

const joined = Buffer.allocUnsafeSlow(2 * PIECE_BYTES.kept);

const UTF8_MARK = '\xef\xbb\xbf';

export const isUtf16 = (head: Buffer): boolean => !!getBOMEncoding(head)?.startsWith('utf-16');

/** The end of a line with one byte for each character. It looks backwards, since line breaks are rare. */
const NARROW_LINE = /\n(?<=[ -~]{16}\r\n|[ -~]{64}\n)/;

/** Turns a log with a UTF-16 byte-order mark into UTF-8. Any other log keeps its bytes. */
async function* withoutUtf16(stream: AsyncIterable<Buffer>): AsyncGenerator<Buffer, void> {
  const [head, whole] = await peek(stream, ({ length }) => length >= 2);
  if (!isUtf16(head)) return void (yield* whole);
  const decoder = new TextDecoder(getBOMEncoding(head) ?? undefined, { ignoreBOM: true });
  let isMixed = false;
  for await (const part of whole) {
    isMixed ||= NARROW_LINE.test(part.toString('latin1'));
    yield Buffer.from(decoder.decode(part, { stream: true }));
  }
  if (isMixed)
    throw new Failure('refused', 'The log begins in UTF-16, and has lines in another encoding', {
      remedy: "Search those too with `tr -d '\\0' < FILE | tail -c +3 | threatweir hunt -`.",
    });
}

/** Whether `head` is enough to tell the format. */
function showsFormat(head: Buffer): boolean {
  if (head.length > 65_536) return true;
  const [first = '', second] = head
    .toString()
    .split('\n')
    .slice(0, -1)
    .filter((line) => line.trim());
  return second !== undefined || isTellingLine(first.trim());
}

export interface Splitting {
  /** Is shown the start of the log. */
  choose(sample: string): Reader;
  /** The offsets in a piece of the log at which something could match, in order. If it gives none, every event is read. */
  scan?(text: string): number[] | undefined;
  /** Whether the events that match nothing are written too. */
  writesAll?: boolean;
  /** Whether even an event in which the scan finds nothing is parsed. */
  parsesAll?: boolean;
}

/** Splits the bytes of one log into records. Events in which the scan finds nothing are passed over, many to a record. */
export class RecordSplitter {
  private readonly reader: Reader;
  /** The bytes that belong to no record yet. */
  rest = '';
  /** Whether the rest of a record that is too long is passing through. */
  private isOverlong = false;
  private isAtStart = true;

  /** `head` is the start of the log. */
  constructor(
    head: Buffer,
    private readonly splitting: Splitting,
  ) {
    const sample = head.toString('latin1', 0, SAMPLE_BYTES);
    const refusal = whyNotText(sample);
    if (refusal) throw refusal;
    this.reader = splitting.choose(sample.slice(sample.startsWith(UTF8_MARK) ? UTF8_MARK.length : 0));
  }

  /** The records that are complete with these further bytes, a few at a time. */
  *take(bytes: Buffer): Generator<LogRecord[], void> {
    const least = this.splitting.writesAll ? PIECE_BYTES.kept : PIECE_BYTES.dropped;
    // A long record is read from its start with each piece, so the pieces grow with it.
    for (let at = 0; at < bytes.length;) {
      const piece = bytes.subarray(at, (at += Math.max(least, Math.min(this.rest.length, MAX_RECORD_BYTES - this.rest.length))));
      // Joining texts gives one that is slow to read by its characters, and joining bytes does not.
      const whole =
        this.rest.length + piece.length <= joined.length ? joined : Buffer.allocUnsafe(this.rest.length + piece.length);
      const length = whole.write(this.rest, 'latin1');
      yield this.split(whole.toString('latin1', 0, length + piece.copy(whole, length)), false);
    }
  }

  /** Reads the log's start and drops its records, to go on at some later line. Returns the state that this leaves. */
  skipFrom(head: Buffer): string {
    Array.from(this.take(head));
    this.rest = '';
    return this.state() ?? '';
  }

  /** What the reader remembers, such as the names of the columns. It is undefined inside a record. */
  state(): string | undefined {
    return this.isOverlong || /[^\s,]/.test(this.rest) ? undefined : (this.reader.state?.() ?? '');
  }

  end(): LogRecord[] {
    const last = this.split(this.rest, true);
    if (!this.reader.isUnfinished?.()) return last;
    // A log that is cut off has lost events, even between two of them, and the members of its wrapper were not searched.
    const cut = last.at(-1)?.kind === 'unparsed' ? last.pop() : undefined;
    return [...last, { ...(cut ?? passed('', 'unparsed')), isPartial: true }];
  }

  private split(text: string, ended: boolean): LogRecord[] {
    const records: LogRecord[] = [];
    let at = 0;
    if (this.isAtStart && text.startsWith(UTF8_MARK)) records.push(passed(text.slice(0, (at = UTF8_MARK.length)), 'header'));
    this.isAtStart = false;
    if (this.isOverlong) {
      at = text.search(/[\r\n]/) + 1 || text.length;
      this.isOverlong = !/[\r\n]/.test(text.charAt(at - 1));
      records.push(passed(text.slice(0, at), 'rest'));
    }
    this.rest = text.slice(this.read(text, at, ended, records));
    if (this.rest.length > MAX_RECORD_BYTES) {
      records.push(brokenOff(this.rest, true));
      [this.rest, this.isOverlong] = ['', true];
    }
    return records;
  }

  /** Adds the records from `at` on, and returns where they end. */
  private read(text: string, at: number, ended: boolean, records: LogRecord[]): number {
    const { reader, splitting } = this;
    const hits = splitting.scan?.(text);
    const readsAll = !!splitting.parsesAll || (splitting.writesAll && reader.marksEveryEvent);
    for (let next = 0; at < text.length;) {
      let isClean = false;
      if (hits) {
        while (next < hits.length && (hits[next] as number) < at) next++;
        const [start, limit] = [at, hits[next] ?? text.length];
        let events = 0;
        for (let end; (isClean = at < limit && (end = reader.endOfEvent(text, at)) > 0 && end <= limit) && !readsAll; events++)
          at = end as number;
        if (events > 0) records.push({ raw: text.slice(start, at), kind: 'scanned', finds: [], events });
      }
      const record = at < text.length && reader.read(text, at, ended, isClean);
      if (!record) break;
      records.push(record);
      at += record.raw.length;
    }
    return at;
  }
}

/** Yields the records as their bytes arrive, those of each part of the stream together. */
export async function* readLog(stream: AsyncIterable<Buffer>, splitting: Splitting): AsyncGenerator<Iterable<LogRecord[]>, void> {
  const [head, whole] = await peek(withoutUtf16(stream), showsFormat);
  const splitter = new RecordSplitter(head, splitting);
  try {
    for await (const bytes of whole) yield splitter.take(bytes);
  } catch (error) {
    // What was read before the damage is searched to its end.
    yield [splitter.end()];
    throw error;
  }
  yield [splitter.end()];
}
