// Finds the logs in a place, however they are compressed and archived. Each format's library is loaded when the format is met.
/* eslint-disable no-control-regex */
import { createReadStream } from 'node:fs';
import { open, type FileHandle } from 'node:fs/promises';
import type { S3Options } from '../../backends/objects/s3-options.js';
import { Failure } from '../../core/failure.js';
import { CONTAINERS, whyNotText } from '../binary.js';
import { Budget, MAX_LAYERS, tooDeep } from './budget.js';
import { Bytes } from './bytes.js';
import { codecOf, decode, SIGNATURE_BYTES } from './codecs.js';
import { READ_BYTES, spool } from './files.js';
import { failing, withLinksChecked, type Member } from './member.js';
import type { Place } from './places.js';

export interface StoredLog {
  /** A member is named like `logs.tar.gz!dir/a.log`. */
  name: string;
  bytes: AsyncIterable<Buffer>;
  format?: 'ndjson';
}

export interface Reading {
  s3?: S3Options;
  stdin?: AsyncIterable<Buffer>;
  /** Is told of the place's own bytes as they are read. */
  onBytes(count: number): void;
}

/** A tar archive is known by its first block. */
const HEAD_BYTES = 512;

/** What macOS keeps beside files, as `._name` and `.DS_Store`. */
const FINDER_DATA = /^(?:\0\x05\x16\x07\0\x02\0\0|\0\0\0\x01Bud1)/;

/** A log that was truncated under its writer, as by logrotate's copytruncate, begins with a hole. */
const HOLE = /^\0{16}/;
const MAX_HOLE_BYTES = 2 ** 30;

const startOf = (head: Buffer): string => head.toString('latin1', 0, HEAD_BYTES);
const isContainer = (start: string): boolean => Object.values(CONTAINERS).some((signature) => signature.test(start));

/** Whether a file with this start needs `logsAt`. No format is told by its name. */
export function isPacked(head: Buffer): boolean {
  const start = startOf(head);
  return !!codecOf(head) || isContainer(start) || FINDER_DATA.test(start) || HOLE.test(start);
}

async function skipHole(input: Bytes): Promise<void> {
  if ((await input.skipZeros(MAX_HOLE_BYTES)) > MAX_HOLE_BYTES)
    throw new Failure('too_large', 'The log begins with more than 1 GB of zeros', {
      remedy: "Remove them with `tr -d '\\0' < FILE`.",
    });
  if (await input.isAtEnd())
    throw new Failure('refused', 'The log is not text: it holds only zeros', { remedy: 'Get a whole copy of it.' });
}

/** A local file that is read in place, and not through a copy. */
interface Original {
  open(): Promise<FileHandle>;
  onBytes(count: number): void;
}

async function* logsIn(
  name: string,
  input: Bytes,
  budget: Budget,
  layers: number,
  original?: Original,
): AsyncGenerator<StoredLog, void> {
  let file: FileHandle | undefined;
  try {
    if (HOLE.test(startOf(await input.ahead(HEAD_BYTES)))) await skipHole(input);
    const head = await input.ahead(HEAD_BYTES);
    const [start, codec] = [startOf(head), codecOf(head)];
    if (FINDER_DATA.test(start)) return;
    if (!codec && !isContainer(start)) return void (yield { name, bytes: input.until() });
    if (layers === MAX_LAYERS) throw tooDeep();
    if (codec) return yield* logsIn(name, new Bytes(budget.unpacked(decode(codec, input))), budget, layers + 1);
    if (!CONTAINERS.zip.test(start) && !CONTAINERS.parquet.test(start))
      return yield* membersOf(name, (await import('./tar.js')).tarMembers(input), budget, layers + 1);
    file = await (original?.open() ?? spool(input.until()));
    if (CONTAINERS.zip.test(start)) {
      const members = (await import('./zip.js')).zipMembers(file, budget, (count) => original?.onBytes(count));
      return yield* membersOf(name, members, budget, layers + 1);
    }
    original?.onBytes((await file.stat()).size);
    yield { name, bytes: budget.unpacked((await import('./parquet.js')).parquetLines(file)), format: 'ndjson' };
  } finally {
    await input.close();
    await file?.close();
  }
}

async function* membersOf(
  archive: string,
  members: AsyncIterable<Member>,
  budget: Budget,
  layers: number,
): AsyncGenerator<StoredLog, void> {
  for await (const { path, bytes } of withLinksChecked(members)) {
    budget.countMember();
    if (!bytes) continue;
    const name = `${archive}!${path}`;
    try {
      yield* logsIn(name, new Bytes(bytes), budget, layers);
    } catch (error) {
      budget.check();
      yield { name, bytes: failing(error) };
    }
  }
  budget.check();
}

async function* bytesAt({ name, kind }: Place, { s3, stdin }: Reading): AsyncGenerator<Buffer> {
  if (kind === 's3') yield* (await import('./s3.js')).readObject(name, s3);
  else if (kind === 'stream' && name === '-') yield* stdin ?? (process.stdin as AsyncIterable<Buffer>);
  else yield* createReadStream(name, { highWaterMark: READ_BYTES }) as AsyncIterable<Buffer>;
}

/**
 * Each log in a place, unpacked. The caller reads `bytes` to its end, or abandons it, before it asks for the next. A member that
 * cannot be read throws from its `bytes`, and the later members still come. A container that cannot be read on throws from here.
 */
export async function* logsAt(place: Place, reading: Reading): AsyncGenerator<StoredLog, void> {
  let [streamed, picked, reported] = [0, 0, 0];
  function report(): void {
    const read = Math.max(streamed, picked);
    if (read > reported) reading.onBytes(read - reported);
    reported = read;
  }
  async function* counted(): AsyncGenerator<Buffer> {
    for await (const part of bytesAt(place, reading)) {
      streamed += part.length;
      report();
      yield part;
    }
  }
  const original: Original = {
    open: () => open(place.name),
    // The members of a zip bomb share their bytes, which count once.
    onBytes: (count) => ((picked = Math.min(place.size, picked + count)), report()),
  };
  const input = new Bytes(counted());
  yield* logsIn(
    place.name,
    input,
    new Budget(() => Math.max(input.position, picked)),
    0,
    place.kind === 'file' ? original : undefined,
  );
}

async function* undone(input: Bytes, budget: Budget, layers: number): AsyncGenerator<Buffer> {
  try {
    const head = await input.aheadUntil((start) => start.length >= SIGNATURE_BYTES || start.includes('\n'));
    const codec = codecOf(head);
    if (!codec && isContainer(startOf(head))) throw whyNotText(startOf(head)) as Failure;
    if (codec && layers === MAX_LAYERS) throw tooDeep();
    yield* codec ? undone(new Bytes(budget.unpacked(decode(codec, input))), budget, layers + 1) : input.until();
  } finally {
    await input.close();
  }
}

/** Undoes any compression, and passes a plain stream through as it comes. An archive or Parquet is refused. */
export function decompressed(stream: AsyncIterable<Buffer>): AsyncIterable<Buffer> {
  const input = new Bytes(stream);
  return undone(input, new Budget(() => input.position), 0);
}
