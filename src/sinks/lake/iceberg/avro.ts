// The Avro files of an Iceberg table: their schemas, with the ids that the specification gives, and their container.
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import type * as Avsc from 'avsc';
import { lazy, loadPackage } from '../../../core/lazy.js';

const avsc = lazy(() => loadPackage('avsc') as typeof Avsc);

const field = (id: number, name: string, type: unknown): object => ({ name, type, 'field-id': id });
const optional = (id: number, name: string, type: unknown): object => ({ ...field(id, name, ['null', type]), default: null });
const record = (name: string, fields: object[]): object => ({ type: 'record', name, fields });

/** A map from a column's id to one of its values. */
const byColumn = (key: number, value: number): object => ({
  type: 'array',
  logicalType: 'map',
  items: record(`k${key}_v${value}`, [field(key, 'key', 'int'), field(value, 'value', 'bytes')]),
});

export const MANIFEST_ENTRY = record('manifest_entry', [
  field(0, 'status', 'int'),
  optional(1, 'snapshot_id', 'long'),
  optional(3, 'sequence_number', 'long'),
  optional(4, 'file_sequence_number', 'long'),
  field(
    2,
    'data_file',
    record('r2', [
      field(134, 'content', 'int'),
      field(100, 'file_path', 'string'),
      field(101, 'file_format', 'string'),
      field(102, 'partition', record('r102', [optional(1000, 'dt', { type: 'int', logicalType: 'date' })])),
      field(103, 'record_count', 'long'),
      field(104, 'file_size_in_bytes', 'long'),
      optional(125, 'lower_bounds', byColumn(126, 127)),
      optional(128, 'upper_bounds', byColumn(129, 130)),
    ]),
  ),
]);

const PARTITION_SUMMARY = record('r508', [
  field(509, 'contains_null', 'boolean'),
  optional(518, 'contains_nan', 'boolean'),
  optional(510, 'lower_bound', 'bytes'),
  optional(511, 'upper_bound', 'bytes'),
]);

export const MANIFEST_FILE = record('manifest_file', [
  field(500, 'manifest_path', 'string'),
  field(501, 'manifest_length', 'long'),
  field(502, 'partition_spec_id', 'int'),
  field(517, 'content', 'int'),
  field(515, 'sequence_number', 'long'),
  field(516, 'min_sequence_number', 'long'),
  field(503, 'added_snapshot_id', 'long'),
  field(504, 'added_files_count', 'int'),
  field(505, 'existing_files_count', 'int'),
  field(506, 'deleted_files_count', 'int'),
  field(512, 'added_rows_count', 'long'),
  field(513, 'existing_rows_count', 'long'),
  field(514, 'deleted_rows_count', 'long'),
  optional(507, 'partitions', { type: 'array', items: PARTITION_SUMMARY, 'element-id': 508 }),
]);

export interface AvroFile<Item> {
  items: Item[];
  header: Record<string, string>;
}

export function encodeAvro(schema: object, { items, header }: AvroFile<object>): Promise<Buffer> {
  const metadata = Object.fromEntries(Object.entries(header).map(([name, value]) => [name, Buffer.from(value)]));
  const options = { codec: 'deflate', writeHeader: true, metadata };
  const encoder = new (avsc().streams.BlockEncoder)(schema as Avsc.Schema, options);
  return buffer(Readable.from(items).pipe(encoder));
}

/** Compiling a schema takes longer than decoding a manifest. */
const types = new Map<string, Avsc.Type>();

function typeOf(schema: Avsc.Schema): Avsc.Type {
  const text = JSON.stringify(schema);
  const type = types.get(text) ?? avsc().Type.forSchema(schema);
  types.set(text, type);
  return type;
}

export async function decodeAvro<Item>(bytes: Buffer): Promise<AvroFile<Item>> {
  const decoder = new (avsc().streams.BlockDecoder)({ parseHook: typeOf });
  let header: Record<string, string> | undefined;
  decoder.on('metadata', (_type, _codec, { meta }: { meta: Record<string, Buffer> }) => {
    header = Object.fromEntries(Object.entries(meta).map(([name, value]) => [name, value.toString()]));
  });
  const items = (await decoder.end(bytes).toArray()) as Item[];
  if (!header) throw new Error('it is not Avro');
  return { items, header };
}
