// Turns a stream of bytes into the records of a log.
import { pipeline, Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { getBOMEncoding } from '@exodus/bytes/encoding-lite.js';
import { Failure } from '../../core/failure.js';
import { MAX_RECORD_BYTES, type LogFormat, type LogRecord } from './log.js';

const UTF8_MARK = '\xef\xbb\xbf';

/** The first four bytes, in hex, of a spreadsheet's own file (.xlsx or .xls), or of one in which every other byte is zero. */
const NOT_TEXT = /^(504b0304|d0cf11e0|..00..00|00..00..)$/;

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

async function gunzipped(stream: AsyncIterable<Buffer>): Promise<AsyncIterable<Buffer>> {
  const [head, whole] = await peek(stream, ({ length }) => length >= 2);
  if (head.toString('hex', 0, 2) !== '1f8b') return whole;
  return pipeline(Readable.from(whole), createGunzip({ chunkSize: 262_144 }), () => undefined);
}

/** Turns a log with a UTF-16 byte-order mark into UTF-8. Any other log keeps its bytes. */
async function* withoutUtf16(stream: AsyncIterable<Buffer>): AsyncGenerator<Buffer, void> {
  const [head, whole] = await peek(stream, ({ length }) => length >= 4);
  if (NOT_TEXT.test(head.toString('hex', 0, 4)))
    throw new Failure('usage', 'The log is not text', { remedy: 'Save it as CSV or NDJSON in UTF-8.' });
  const encoding = getBOMEncoding(head);
  if (!encoding?.startsWith('utf-16')) return void (yield* whole);
  const decoder = new TextDecoder(encoding, { ignoreBOM: true });
  for await (const part of whole) yield Buffer.from(decoder.decode(part, { stream: true }));
}

/** Whether `head` is enough to tell the format. One line of JSON is, but one line of CSV may be a title without delimiters. */
function showsFormat(head: Buffer): boolean {
  if (head.length > 65_536) return true;
  const [first = '', second] = head
    .toString()
    .split('\n')
    .slice(0, -1)
    .filter((line) => line.trim());
  return second !== undefined || first.trimStart().startsWith('{');
}

/** Yields the records as their bytes arrive. `choose` is shown the start of the log. */
export async function* readLog(
  stream: AsyncIterable<Buffer>,
  choose: (sample: string) => LogFormat,
): AsyncGenerator<LogRecord[]> {
  const [head, whole] = await peek(withoutUtf16(await gunzipped(stream)), showsFormat);
  const sample = head.toString('latin1', 0, 262_144);
  let skip = sample.startsWith(UTF8_MARK) ? UTF8_MARK.length : 0;
  const format = choose(sample.slice(skip));
  if (skip) yield [{ raw: UTF8_MARK, kind: 'header', finds: [] }];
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
      records.push({ raw: text.slice(0, at), kind: 'filler', finds: [] });
    }
    for (let record; at < text.length && (record = format.read(text, at, ended)); at += record.raw.length) records.push(record);
    rest = text.slice(at);
    if (rest.length > MAX_RECORD_BYTES) {
      records.push({ raw: rest, kind: 'unparsed', finds: [] });
      [rest, overlong] = ['', true];
    }
    return records;
  }

  for await (const bytes of whole) yield take(bytes, false);
  yield take(Buffer.alloc(0), true);
}
