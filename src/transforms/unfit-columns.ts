import type { z } from 'zod';
import type { Json } from '../core/json.js';
import type { Column } from '../records/columns.js';
import type { ReadRecord } from './transform.js';

/** What stands for "nothing" in this column, or undefined if the record cannot do without the column's value. */
function emptyValue(column: Column | undefined, value: unknown): Json | undefined {
  if (!column || column.billed) return undefined;
  if (column.nullable) return null;
  return column.type === 'json' ? (Array.isArray(value) ? [] : {}) : undefined;
}

/**
 * Empties the columns whose values were read but cannot be stored, such as an integer beyond 64 bits. Returns nothing if one of
 * them cannot be emptied, or if threatweir wrote the record itself.
 */
export function clearUnfitColumns(record: ReadRecord, { issues }: z.ZodError): ReadRecord | undefined {
  if (!record.dropped) return undefined;
  const { kind } = record;
  const [row, dropped] = [{ ...record.row }, [...record.dropped]];
  for (const [field, reason] of new Map(issues.map(({ path, message }) => [String(path[0]), message]))) {
    const value = row[field] as Json;
    const empty = emptyValue(kind.columns[field], value);
    if (empty === undefined || value === null) return undefined;
    row[field] = empty;
    dropped.push({ field, value, reason: kind.columns[field]?.type === 'integer' ? 'must fit in 64 bits' : reason });
  }
  return { kind, row, dropped };
}
