// Encodes Parquet. It is a thread because 100,000 rows would block the event loop for seconds.
import { gzipSync } from 'node:zlib';
import { parquetWriteBuffer } from 'hyparquet-writer';
import { DAY } from '../core/time.js';
import type { ColumnType } from '../records/columns.js';

type SchemaElement = NonNullable<Parameters<typeof parquetWriteBuffer>[0]['schema']>[number];

export interface ParquetColumn {
  name: string;
  type: ColumnType;
  /** As in a topic message, but with JSON already as text. */
  values: unknown[];
}

interface Representation {
  element: Omit<SchemaElement, 'name'>;
  convert?: (value: never) => unknown;
}

const text: Representation = { element: { type: 'BYTE_ARRAY', converted_type: 'UTF8', logical_type: { type: 'STRING' } } };

/** Only types that Athena, Spark and DuckDB all read. JSON is plain text for that reason. */
const REPRESENTATIONS: Record<ColumnType, Representation> = {
  text,
  json: text,
  boolean: { element: { type: 'BOOLEAN' } },
  double: { element: { type: 'DOUBLE' } },
  integer: { element: { type: 'INT64' }, convert: BigInt },
  date: {
    element: { type: 'INT32', converted_type: 'DATE', logical_type: { type: 'DATE' } },
    convert: (day: string) => Date.parse(day) / 1000 / DAY,
  },
  time: {
    element: {
      type: 'INT64',
      converted_type: 'TIMESTAMP_MILLIS',
      logical_type: { type: 'TIMESTAMP', isAdjustedToUTC: true, unit: 'MILLIS' },
    },
    convert: (time: string) => new Date(time),
  },
};

export default function encode(columns: ParquetColumn[]): ArrayBuffer {
  return parquetWriteBuffer({
    schema: [
      { name: 'root', num_children: columns.length },
      ...columns.map(({ name, type }): SchemaElement => ({
        name,
        repetition_type: 'OPTIONAL',
        ...REPRESENTATIONS[type].element,
      })),
    ],
    columnData: columns.map(({ name, type, values }) => {
      const { convert } = REPRESENTATIONS[type];
      return { name, data: convert ? values.map((value) => (value === null ? null : convert(value as never))) : values };
    }),
    codec: 'GZIP',
    compressors: { GZIP: (bytes) => gzipSync(bytes, { level: 1 }) },
    rowGroupSize: 100_000,
  });
}
