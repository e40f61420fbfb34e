// Turns a stream of bytes into the records of a log.
import { pipeline } from 'node:stream/promises';
import { createGunzip } from 'node:zlib';
import { getBOMEncoding } from '@exodus/bytes/encoding-lite.js';
import { Failure } from '../core/failure.js';
import { isBinaryFile } from './binary.js';
import { brokenOff, MAX_RECORD_BYTES, passed, type LogRecord, type Reader } from './log.js';
import { isTellingLine } from './readers/index.js';

/** How much of a file is read at once. */
export const READ_BYTES = 1_048_576;

const UTF8_MARK = '\xef\xbb\xbf';

/** Reads the stream until `enough` holds. Returns the bytes that were read, and the whole stream from its start. */
async function peek(stream: AsyncIterable<Buffer>, enough: (head: Buffer) => boolean): Promise<[Buffer, AsyncIterable<Buffer>]> {
  const parts = stream[Symbol.asyncIterator]();
  let head = Buffer.alloc(0);
  for (let part; !enough(head) && !(part = await parts.next()).done;) head = Buffer.concat([head, part.value]);
  async function* whole(): AsyncGenerator<Buffer> {
    yield head;
    yield* { [Symbol.asyncIterator]: () => parts };
  }
  return [head, whole()];
}

/** Unpacks a log that is gzipped. zlib stops without an error at zeros that follow a member, so what it left is checked. */
async function* gunzipped(stream: AsyncIterable<Buffer>): AsyncGenerator<Buffer, void> {
  const [head, whole] = await peek(stream, ({ length }) => length >= 2);
  if (head.toString('hex', 0, 2) !== '1f8b') return void (yield* whole);
  let [length, lengthWithoutPadding] = [0, 0];
  async function* measured(): AsyncGenerator<Buffer> {
    for await (const part of whole) {
      const end = part.findLastIndex((byte) => byte !== 0) + 1;
      if (end > 0) lengthWithoutPadding = length + end;
      length += part.length;
      yield part;
    }
  }
  const gunzip = createGunzip({ chunkSize: 262_144 });
  const fed = pipeline(measured, gunzip).then(
    () => true,
    () => false,
  );
  try {
    yield* gunzip.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>;
    if (!(await fed) || gunzip.bytesWritten < lengthWithoutPadding)
      throw new Failure('refused', 'The log goes on after the end of its gzip data');
  } finally {
    gunzip.destroy();
  }
}

/** Turns a log with a UTF-16 byte-order mark into UTF-8. Any other log keeps its bytes. */
async function* withoutUtf16(stream: AsyncIterable<Buffer>): AsyncGenerator<Buffer, void> {
  const [head, whole] = await peek(stream, ({ length }) => length >= 2);
  const encoding = getBOMEncoding(head);
  if (!encoding?.startsWith('utf-16')) return void (yield* whole);
  const decoder = new TextDecoder(encoding, { ignoreBOM: true });
  for await (const part of whole) yield Buffer.from(decoder.decode(part, { stream: true }));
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

/** Yields the records as their bytes arrive. `choose` is shown the start of the log. */
export async function* readLog(
  stream: AsyncIterable<Buffer>,
  choose: (sample: string) => Reader,
): AsyncGenerator<LogRecord[], void> {
  const [head, whole] = await peek(withoutUtf16(gunzipped(stream)), showsFormat);
  const sample = head.toString('latin1', 0, 262_144);
  if (isBinaryFile(sample))
    throw new Failure('refused', 'The log is not text', { remedy: 'Unpack it, or save it as CSV, JSON or XML in UTF-8.' });
  let skip = sample.startsWith(UTF8_MARK) ? UTF8_MARK.length : 0;
  const reader = choose(sample.slice(skip));
  if (skip) yield [passed(UTF8_MARK, 'header')];
  let rest = '';
  let overlong = false;

  function take(bytes: Buffer, ended: boolean): LogRecord[] {
    const text = rest + bytes.toString('latin1', skip);
    const records: LogRecord[] = [];
    let at = 0;
    skip = 0;
    if (overlong) {
      at = text.search(/[\r\n]/) + 1 || text.length;
      overlong = !/[\r\n]/.test(text.charAt(at - 1));
      records.push(passed(text.slice(0, at), 'rest'));
    }
    for (let record; at < text.length && (record = reader.read(text, at, ended)); at += record.raw.length) records.push(record);
    rest = text.slice(at);
    if (rest.length > MAX_RECORD_BYTES) {
      records.push(brokenOff(rest, true));
      [rest, overlong] = ['', true];
    }
    return records;
  }

  for await (const bytes of whole) yield take(bytes, false);
  const last = take(Buffer.alloc(0), true);
  if (!reader.isUnfinished?.()) return void (yield last);
  // A log that is cut off has lost events, even between two of them, and the members of its wrapper were not searched.
  const cut = last.at(-1)?.kind === 'unparsed' ? last.pop() : undefined;
  yield [...last, { ...(cut ?? passed('', 'unparsed')), isPartial: true }];
}
