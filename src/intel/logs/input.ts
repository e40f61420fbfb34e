// Turns a stream of bytes into the records of a log.
import { pipeline, Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { Failure } from '../../core/failure.js';
import { MAX_RECORD_BYTES, type LogFormat, type LogRecord } from './log.js';

const UTF8_MARK = '\xef\xbb\xbf';

/** The first bytes, up to where `enough` holds, and then the whole stream again. */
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

async function* transcoded(stream: AsyncIterable<Buffer>, encoding: string): AsyncGenerator<Buffer> {
  const decoder = new TextDecoder(encoding, { ignoreBOM: true });
  for await (const part of stream) yield Buffer.from(decoder.decode(part, { stream: true }));
}

/** Undoes gzip, and turns UTF-16 into UTF-8. */
async function unpacked(stream: AsyncIterable<Buffer>, mayBeGzip = true): Promise<AsyncIterable<Buffer>> {
  const [head, whole] = await peek(stream, ({ length }) => length >= 4);
  const magic = head.toString('hex', 0, 2);
  if (magic === '1f8b' && mayBeGzip)
    return unpacked(
      pipeline(Readable.from(whole), createGunzip({ chunkSize: 262_144 }), () => undefined),
      false,
    );
  if (magic === 'fffe' || magic === 'feff') return transcoded(whole, magic === 'fffe' ? 'utf-16le' : 'utf-16be');
  if (/^(504b0304|d0cf11e0)|^(..00..00|00..00..)$/.test(head.toString('hex', 0, 4)))
    throw new Failure('usage', 'The log is not text', { remedy: 'Save it as CSV or NDJSON in UTF-8.' });
  return whole;
}

/** One line of JSON does. One line of CSV may be a title, which says nothing of the delimiter. */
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
  const [head, whole] = await peek(await unpacked(stream), showsFormat);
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
