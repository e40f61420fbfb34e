// A spool is one batch's lines in a temporary file, from which DuckDB makes the files that the stores take.
// While sources are busy, each wait for the event loop is long. So a file is written and read in one call, and not in chunks.
import { createWriteStream } from 'node:fs';
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import { finished } from 'node:stream/promises';
import type { DuckDBConnection } from '@duckdb/node-api';
import PQueue from 'p-queue';
import { sharedDuckdb, sqlText } from '../backends/duckdb.js';
import { sum } from '../core/collections.js';
import { describe, Failure } from '../core/failure.js';
import { throwDiskFailure, withScratch } from '../core/scratch.js';
import type { ColumnType, Field } from '../records/columns.js';

/** A batch of up to this size finds no memory only because other batches hold it, so it is tried again as it is. */
const ALWAYS_FITS_BYTES = 16_000_000;

/** Statements run in Node's pool of four threads, which files and gzip need too. Those of small batches go first. */
const turns = new PQueue({ concurrency: 2 });

function writeWhole(file: string, parts: Buffer[]): Promise<void> {
  const stream = createWriteStream(file);
  for (const part of parts) stream.write(part);
  return finished(stream.end());
}

async function readWhole(file: string): Promise<Buffer> {
  const handle = await open(file);
  try {
    const { buffer, bytesRead } = await handle.read(Buffer.allocUnsafe((await handle.stat()).size));
    if (bytesRead < buffer.length) throw new Error(`${file} was read only in part`);
    return buffer;
  } finally {
    await handle.close();
  }
}

export class Spool {
  private readonly bytes: number;
  private last: Promise<unknown> = Promise.resolve();
  private exports = 0;

  private constructor(
    private readonly connection: DuckDBConnection,
    private readonly folder: string,
    private readonly lines: Buffer[],
  ) {
    this.bytes = sum(lines.map(({ length }) => length));
  }

  /** Temporary tables that `work` makes are dropped when it ends. */
  static of<T>(lines: Buffer[], work: (spool: Spool) => Promise<T>): Promise<T> {
    return withScratch(async (folder) => {
      await writeWhole(join(folder, 'lines'), lines).catch(throwDiskFailure);
      const spool = new Spool(await (await sharedDuckdb()).connect(), folder, lines);
      try {
        return await work(spool);
      } finally {
        await spool.last;
        spool.connection.closeSync();
      }
    });
  }

  /** A table expression of the lines, with a column for each field, and their numbers as `ordinality`. */
  source(fields: Field[], typeOf: (type: ColumnType) => string): string {
    const columns = fields.map(({ name, type }) => `"${name}": '${typeOf(type)}'`).join(', ');
    const longest = this.lines.reduce((most, { length }) => Math.max(most, length), 0);
    const settings = `columns = {${columns}}, maximum_object_size = ${longest + 1}, hive_partitioning = false`;
    return `read_ndjson(${sqlText(join(this.folder, 'lines'))}, ${settings}) WITH ORDINALITY`;
  }

  /** Resolves to the values of the result's first column. Rejects with the code `unstorable` if the batch is at fault. */
  query<Value>(statement: string, parameter?: string): Promise<Value[]> {
    const run = async (): Promise<Value[]> =>
      ((await this.connection.runAndReadAll(statement, parameter === undefined ? undefined : [parameter])).getColumnsJS()[0] ??
        []) as Value[];
    const result = this.last.then(() => turns.add(run, { priority: -this.bytes }));
    this.last = result.catch(() => undefined);
    return result.catch((error: unknown) => this.throwFailure(error));
  }

  /** Resolves to the file that `COPY` makes of a query with these options, and to its number of rows. */
  async export(select: string, options: string): Promise<{ body: Buffer; rows: number }> {
    const file = join(this.folder, String(this.exports++));
    const [rows] = await this.query<bigint>(`COPY (${select}) TO ${sqlText(file)} (${options})`);
    return { body: await readWhole(file).catch(throwDiskFailure), rows: Number(rows) };
  }

  /** The result of a query, in the form that `Sql.copy` takes. */
  async csv(select: string): Promise<Buffer> {
    return (await this.export(select, 'FORMAT csv, HEADER false')).body;
  }

  private throwFailure(cause: unknown): never {
    const message = describe(cause);
    if (/\bIO Error/.test(message)) throwDiskFailure(cause);
    const lacksMemory = message.includes('Out of Memory Error');
    if (!lacksMemory && !/(Invalid Input|Conversion) Error/.test(message)) throw cause;
    const code = lacksMemory && this.bytes <= ALWAYS_FITS_BYTES ? 'unavailable' : 'unstorable';
    throw new Failure(code, `DuckDB refuses it: ${message.split('\n')[0]?.slice(0, 500)}`, { cause });
  }
}
