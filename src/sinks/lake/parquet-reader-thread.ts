// Decodes Parquet. It is a thread so that it can be ended, because hyparquet loops for ever on some damaged files.
import { gunzipSync } from 'node:zlib';
import { decompress } from 'fzstd';
import { parquetMetadata, parquetReadObjects } from 'hyparquet';

export interface GroupRequest {
  file: ArrayBuffer;
  /** The number of a row group, from 0. */
  group: number;
  columns?: string[];
}

export interface Group {
  rows: Record<string, unknown>[];
  /** How many row groups the file has, and how many rows. */
  total: { groups: number; rows: number };
}

/** Release 0.1.0 wrote gzip. */
const compressors = {
  GZIP: (bytes: Uint8Array): Uint8Array => gunzipSync(bytes),
  ZSTD: (bytes: Uint8Array): Uint8Array => decompress(bytes),
};

export default async function decode({ file, group, columns }: GroupRequest): Promise<Group> {
  const metadata = parquetMetadata(file);
  const sizes = metadata.row_groups.map(({ num_rows }) => Number(num_rows));
  const rowStart = sizes.slice(0, group).reduce((sum, size) => sum + size, 0);
  const rows = await parquetReadObjects({
    file,
    metadata,
    columns,
    compressors,
    rowStart,
    rowEnd: rowStart + (sizes[group] ?? 0),
  });
  return { rows, total: { groups: sizes.length, rows: Number(metadata.num_rows) } };
}
