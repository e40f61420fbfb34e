// The JSON file at the root of an Iceberg v2 table.
import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import type { ColumnType } from '../../../records/columns.js';
import type { Kind } from '../../../records/kind.js';
import { DATE_COLUMN, lakeColumns } from '../layout.js';

/** The one namespace of the catalog, in which each table has its kind's name. */
export const NAMESPACE = 'threatweir';

const TYPES: Record<ColumnType, string> = {
  text: 'string',
  json: 'string',
  boolean: 'boolean',
  double: 'double',
  integer: 'long',
  date: 'date',
  time: 'timestamptz',
};

const schema = z.object({
  type: z.literal('struct'),
  'schema-id': z.int(),
  fields: z.array(z.object({ id: z.int(), name: z.string(), required: z.boolean(), type: z.string() })),
});

const snapshot = z.object({
  'snapshot-id': z.int(),
  'parent-snapshot-id': z.int().optional(),
  /** The version of the table that made the snapshot. */
  'sequence-number': z.int(),
  'timestamp-ms': z.int(),
  'schema-id': z.int(),
  'manifest-list': z.string(),
  summary: z.record(z.string(), z.string()),
});

/** What a commit carries over from the last version. The rest of the file follows from it. */
export const tableState = z.object({
  'table-uuid': z.string(),
  location: z.string(),
  'last-updated-ms': z.int(),
  /** The last is the current one, here and in `snapshots`. */
  schemas: z.array(schema),
  snapshots: z.array(snapshot),
});

export type TableState = z.infer<typeof tableState>;
export type Schema = z.infer<typeof schema>;
export type Snapshot = z.infer<typeof snapshot>;

export const PARTITION_FIELDS = [
  { name: DATE_COLUMN.name, transform: 'identity', 'source-id': DATE_COLUMN.id, 'field-id': 1000 },
];

export function blankState(location: string): TableState {
  return { 'table-uuid': randomUUID(), location, 'last-updated-ms': 0, schemas: [], snapshots: [] };
}

/** The schemas, with a further one if the kind has gained a column. A kind never loses one. */
export function withColumnsOf(kind: Kind, schemas: Schema[]): Schema[] {
  const columns = [...lakeColumns(kind), DATE_COLUMN];
  const fields = columns.map(({ id, name, type }) => ({ id, name, required: false, type: TYPES[type] }));
  if (fields.length <= (schemas.at(-1)?.fields.length ?? 0)) return schemas;
  return [...schemas, { type: 'struct', 'schema-id': schemas.length, fields }];
}

export function metadataOf(state: TableState): object {
  const { schemas, snapshots } = state;
  const current = snapshots.at(-1);
  return {
    'format-version': 2,
    ...state,
    'last-sequence-number': current?.['sequence-number'] ?? 0,
    'last-column-id': schemas.at(-1)?.fields.length,
    'current-schema-id': schemas.length - 1,
    'partition-specs': [{ 'spec-id': 0, fields: PARTITION_FIELDS }],
    'default-spec-id': 0,
    'last-partition-id': 1000,
    'sort-orders': [{ 'order-id': 0, fields: [] }],
    'default-sort-order-id': 0,
    // Otherwise another engine's expiry of snapshots would delete files of lake/.
    properties: { 'gc.enabled': 'false' },
    'current-snapshot-id': current?.['snapshot-id'] ?? -1,
    refs: current ? { main: { 'snapshot-id': current['snapshot-id'], type: 'branch' } } : {},
    'snapshot-log': snapshots.map((one) => ({ 'snapshot-id': one['snapshot-id'], 'timestamp-ms': one['timestamp-ms'] })),
    'metadata-log': [],
  };
}
