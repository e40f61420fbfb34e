// Searches one place, or one range of a large file, for the events that could match.
import { closeSync, openSync, readSync } from 'node:fs';
import type { S3Options } from '../../backends/objects/s3-options.js';
import { describe } from '../../core/failure.js';
import type { Field } from '../extract/fields.js';
import type { Filter } from '../filter/filter.js';
import { isUtf16, readLog, RecordSplitter, SAMPLE_BYTES } from '../input.js';
import type { Held } from '../extract/search.js';
import type { LogRecord } from '../log.js';
import type { Sought } from '../match.js';
import { addTo, LogSearch, newTally, type Scanning, type Tally } from '../scan.js';
import type { Place } from '../stored/places.js';
import { isPacked, logsAt } from '../stored/unpack.js';
import { timeOf } from '../time.js';

/** All here is plain data, so that it can be sent to a thread and back. */
export interface Part {
  place: Place;
  /** Offsets in a file that is not packed. Each is the start of a line. Without `to`, the range ends with the file. */
  range?: { from: number; to?: number };
}

export interface PartOptions extends Scanning {
  held: Held;
  filter?: Filter;
  s3?: S3Options;
  /** The fields whose values a row shows. */
  show: string[];
}

/** A record with something that is worth looking up. `line` and `event` count from the start of its log, or else of its range. */
export interface Candidate {
  file: string;
  line: number;
  event: number;
  kind: LogRecord['kind'];
  time: string | null;
  shown: (string | null)[];
  finds: Sought[];
}

export interface PartResult {
  tally: Tally;
  /** The logs that could not be read to their end, each with the reason. */
  problems: [name: string, reason: string][];
  /** How many logs the places held. */
  logs: number;
  /** For a range: its line breaks, and whether it ends between two records, in the state in which the next range is begun. */
  range?: { lines: number; endsAsGuessed: boolean };
}

/**
 * Takes candidates, and is told how many more bytes have been read. The search waits for it. Each candidate is JSON, since its own texts
 * would keep a whole piece of the log in memory.
 */
export type Send = (candidates: string[], bytes: number) => Promise<void>;

const CANDIDATES_AT_ONCE = 2000;
const BYTES_BETWEEN_REPORTS = 64_000_000;

/** How much of a file's start is read to learn its columns, or that its events are in an array. */
const HEAD_BYTES = 65_536;

function countOf(character: string, text: string): number {
  let count = 0;
  for (let at = text.indexOf(character); at >= 0; at = text.indexOf(character, at + 1)) count++;
  return count;
}

/** A name is taken in any letter case. That of an object in JSON stands for all below it. */
function shownValue(fields: Field[], name: string): string | null {
  const wanted = name.toLowerCase();
  const own = fields.flatMap(([key, value]) => (key.toLowerCase() === wanted ? value : []));
  const below = fields.flatMap(([key, value]) =>
    key.toLowerCase().startsWith(`${wanted}.`) ? `${key.slice(name.length + 1)}=${value}` : [],
  );
  return own.length > 0 ? own.join(', ') : below.length > 0 ? below.join(' ') : null;
}

/** Each piece is read into `buffer`, and must be used before the next is asked for. Streams would take several times as long over a small file. */
function* piecesOf(file: number, buffer: Buffer, from: number, to = Infinity): Generator<Buffer, void> {
  for (
    let length;
    from < to && (length = readSync(file, buffer, 0, Math.min(buffer.length, to - from), from)) > 0;
    from += length
  )
    yield buffer.subarray(0, length);
}

/** Whether a file with this start is text that can be read from any offset. */
export const isPlain = (head: Buffer): boolean => !isPacked(head) && !isUtf16(head);

/** Ends the search, unlike a failure to read a log. */
class SendFailure extends Error {}

class PartSearch {
  readonly result: PartResult;
  private candidates: string[] = [];
  private bytes = 0;
  /** The line breaks of the present log or range so far. */
  private lines = 0;
  private readonly buffer = Buffer.allocUnsafeSlow(SAMPLE_BYTES);

  constructor(
    private readonly options: PartOptions,
    private readonly send: Send,
  ) {
    this.result = { tally: newTally(options), problems: [], logs: 0 };
  }

  async flush(): Promise<void> {
    const { candidates, bytes } = this;
    [this.candidates, this.bytes] = [[], 0];
    await this.send(candidates, bytes).catch((cause: unknown) => Promise.reject(new SendFailure('', { cause })));
  }

  search({ place, range }: Part, stdin?: AsyncIterable<Buffer>): Promise<void> {
    return this.attempt(place.name, async () => {
      if (place.kind !== 'file') return this.searchStored(place, stdin);
      const file = openSync(place.name, 'r');
      try {
        const [head = Buffer.alloc(0)] = piecesOf(file, this.buffer, 0);
        await (isPlain(head) ? this.searchRange(place.name, file, head, range ?? { from: 0 }) : this.searchStored(place));
      } finally {
        closeSync(file);
      }
    });
  }

  private async searchStored(place: Place, stdin?: AsyncIterable<Buffer>): Promise<void> {
    const reading = { s3: this.options.s3, stdin, onBytes: (count: number) => (this.bytes += count) };
    for await (const { name, bytes, format } of logsAt(place, reading))
      await this.searchLog(name, format, async (search) => {
        this.result.logs++;
        for await (const pieces of readLog(bytes, search)) await this.take(name, search, pieces);
      });
  }

  /** A range is begun in the state that the file's start leaves the reader in. The caller checks whether that guess was right. */
  private searchRange(name: string, file: number, head: Buffer, { from, to }: NonNullable<Part['range']>): Promise<void> {
    return this.searchLog(name, undefined, async (search) => {
      if (from === 0) this.result.logs++;
      const splitter = new RecordSplitter(head, search);
      const midway = from > 0 ? splitter : to === undefined ? undefined : new RecordSplitter(head, search);
      const guessed = midway?.skipFrom(head.subarray(0, HEAD_BYTES));
      for (const bytes of piecesOf(file, this.buffer, from, to)) {
        this.bytes += bytes.length;
        await this.take(name, search, splitter.take(bytes));
      }
      if (to === undefined) await this.take(name, search, [splitter.end()]);
      this.result.range = {
        lines: this.lines + countOf(search.lineEnding, splitter.rest),
        endsAsGuessed: splitter.state() === guessed,
      };
    });
  }

  private async attempt(name: string, work: () => Promise<void>): Promise<void> {
    try {
      await work();
    } catch (error) {
      if (error instanceof SendFailure) throw error;
      this.result.problems.push([name, describe(error)]);
    }
  }

  private async searchLog(name: string, format: Scanning['format'], work: (search: LogSearch) => Promise<void>): Promise<void> {
    const { options } = this;
    const search = new LogSearch({ ...options, format: format ?? options.format }, options.held, name);
    search.filter = options.filter;
    this.lines = 0;
    await this.attempt(name, () => work(search));
    addTo(this.result.tally, search.tally);
  }

  private async take(file: string, search: LogSearch, pieces: Iterable<LogRecord[]>): Promise<void> {
    for (const records of pieces) {
      for (const record of records) this.takeRecord(file, search, record);
      if (this.candidates.length >= CANDIDATES_AT_ONCE || this.bytes >= BYTES_BETWEEN_REPORTS) await this.flush();
    }
  }

  private takeRecord(file: string, search: LogSearch, record: LogRecord): void {
    const { raw, kind } = record;
    const { finds } = search.search(record);
    if (finds.length > 0) {
      const line = this.lines + 1 + countOf(search.lineEnding, /^[\s,]*/.exec(raw)?.[0] ?? '');
      const { show } = this.options;
      const fields = (show.length > 0 && record.fields?.(true)) || [];
      const shown = show.map((name) => shownValue(fields, name));
      const candidate: Candidate = { file, line, event: search.tally.counts.events, kind, time: timeOf(record), shown, finds };
      this.candidates.push(JSON.stringify(candidate));
    }
    this.lines += countOf(search.lineEnding, raw);
  }
}

/** A part that cannot be read does not stop the others, but a failure of `send` does. */
export async function searchParts(
  parts: Part[],
  options: PartOptions,
  send: Send,
  stdin?: AsyncIterable<Buffer>,
): Promise<PartResult> {
  const search = new PartSearch(options, send);
  try {
    for (const part of parts) await search.search(part, stdin);
    await search.flush();
  } catch (error) {
    throw error instanceof SendFailure ? error.cause : error;
  }
  return search.result;
}
