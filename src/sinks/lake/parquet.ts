import { inThread } from '../../core/thread.js';
import type { Group, GroupRequest } from './parquet-reader-thread.js';

const decode = inThread<GroupRequest, Group>('sinks/lake/parquet-reader-thread');

/** A row group takes a fraction of a second to decode. One that takes this long is damaged. */
const DECODE_LIMIT_MS = 20_000;

/** Reads a file a row group at a time. It rejects if the file is damaged. Without `columns`, it reads them all. */
export async function* readRows(
  parquet: Uint8Array,
  columns?: string[],
  limitMs = DECODE_LIMIT_MS,
): AsyncIterable<Group['rows']> {
  for (let group = 0, count = 0; ; group++) {
    const file = new Uint8Array(parquet).buffer;
    const { rows, total } = await decode({ file, group, columns }, [file], limitMs);
    count += rows.length;
    yield rows;
    if (group + 1 < total.groups) continue;
    if (count !== total.rows) throw new Error(`it has ${count} of its ${total.rows} rows`);
    return;
  }
}

export async function readEventIds(parquet: Uint8Array): Promise<string[]> {
  const ids: string[] = [];
  for await (const rows of readRows(parquet, ['event_id'])) for (const row of rows) ids.push(row.event_id as string);
  return ids;
}
