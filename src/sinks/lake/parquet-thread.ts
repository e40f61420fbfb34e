// Encodes Parquet. It is a thread because 100,000 rows would block the event loop for seconds.
import { constants, gzipSync } from 'node:zlib';
import { ByteWriter, ParquetWriter, type ColumnSource } from 'hyparquet-writer';
import { asBuffer } from '../../core/thread.js';
import { DAY } from '../../core/time.js';
import type { ColumnType, Field } from '../../records/columns.js';
import { readLine } from '../row.js';

type SchemaElement = ParquetWriter['schema'][number];

export interface ParquetInput {
  fields: Field[];
  /** The lines of the rows, for each row group. */
  groups: ArrayBuffer[];
}

const INGESTED_AT: Field = { name: 'ingested_at', type: 'time' };

const SAMPLE_SIZE = 200;

/** Matches two consecutive hex hashes in a PLAIN-encoded Parquet page, where each value follows its four-byte length. */
const HASHES = /(?:[ (@]\0{3}[0-9a-f]{32,64}){2}[ (@]\0/;

interface Representation {
  element: Omit<SchemaElement, 'name'>;
  convert?: (field: string) => unknown;
}

const text: Representation = { element: { type: 'BYTE_ARRAY', converted_type: 'UTF8', logical_type: { type: 'STRING' } } };

/**
 * The Parquet type of each column type. JSON is plain text, because only types that Athena, Spark and DuckDB all read are used.
 */
const REPRESENTATIONS: Record<ColumnType, Representation> = {
  text,
  json: text,
  boolean: { element: { type: 'BOOLEAN' }, convert: (field) => field === 'true' },
  double: { element: { type: 'DOUBLE' }, convert: Number },
  integer: { element: { type: 'INT64' }, convert: BigInt },
  date: {
    element: { type: 'INT32', converted_type: 'DATE', logical_type: { type: 'DATE' } },
    convert: (day) => Date.parse(day) / 1000 / DAY,
  },
  time: {
    element: {
      type: 'INT64',
      converted_type: 'TIMESTAMP_MILLIS',
      logical_type: { type: 'TIMESTAMP', isAdjustedToUTC: true, unit: 'MILLIS' },
    },
    convert: Date.parse,
  },
};

/**
 * The writer allocates a buffer for each string that is not dictionary-encoded, so a column of mostly distinct strings is passed
 * as bytes from Node's buffer pool.
 */
function asColumn(name: string, values: unknown[]): ColumnSource {
  const sample = values.slice(0, SAMPLE_SIZE);
  const isVariedText = sample.some((value) => typeof value === 'string') && new Set(sample).size > 0.9 * SAMPLE_SIZE;
  if (!isVariedText) return { name, data: values };
  return { name, encoding: 'PLAIN', data: values.map((value) => (typeof value === 'string' ? Buffer.from(value) : value)) };
}

function columnsOf(fields: Field[], lines: string[]): ColumnSource[] {
  const columns = fields.map(({ name, type }) => ({ name, convert: REPRESENTATIONS[type].convert, values: [] as unknown[] }));
  for (const line of lines) {
    const row = readLine(line);
    columns.forEach(({ convert, values }, index) => {
      const field = row[index] ?? null;
      values.push(convert && field !== null ? convert(field) : field);
    });
  }
  return columns.map(({ name, values }) => asColumn(name, values));
}

/** Hashes contain no repeated sequences, so a page of them is compressed with Huffman coding alone, which is faster. */
function compress(page: Uint8Array): Uint8Array {
  const middle = page.length >> 1;
  const holdsHashes = HASHES.test(asBuffer(page).toString('latin1', middle, middle + 256));
  return gzipSync(page, { level: 1, strategy: holdsHashes ? constants.Z_HUFFMAN_ONLY : constants.Z_DEFAULT_STRATEGY });
}

export default function encode({ fields, groups }: ParquetInput): ArrayBuffer {
  const ingestedAt = Date.now();
  const elements = [...fields, INGESTED_AT].map(({ name, type }): SchemaElement => ({
    name,
    repetition_type: 'OPTIONAL',
    ...REPRESENTATIONS[type].element,
  }));
  const writer = new ByteWriter();
  const file = new ParquetWriter({
    writer,
    schema: [{ name: 'root', num_children: elements.length }, ...elements],
    codec: 'GZIP',
    compressors: { GZIP: compress },
  });
  for (const group of groups) {
    const lines = Buffer.from(group).toString().split('\n');
    const columnData = [...columnsOf(fields, lines), { name: INGESTED_AT.name, data: lines.map(() => ingestedAt) }];
    void file.write({ columnData, rowGroupSize: lines.length });
  }
  void file.finish();
  return writer.getBuffer();
}
