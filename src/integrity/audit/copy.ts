import { crc32 } from 'node:zlib';
import { parseJson, withSortedKeys, type Json } from '../../core/json.js';
import type { ColumnType } from '../../records/columns.js';
import type { Kind } from '../../records/kind.js';
import type { SinkName } from '../../sinks/index.js';

/** "to postgres" and "to lake" mean that the event is in a topic, and that sink has yet to commit it. */
export type Place = 'archive' | SinkName | `to ${SinkName}`;

/** One copy of an event, in one place. */
export interface Copy {
  kind: string;
  id: string;
  place: Place;
  /** The raw object that the copy came from. It is unknown for a message, and so are the checksums. */
  rawKey?: string;
  /** A CRC-32 of each field, in base64. */
  checksums?: string;
  /** For a copy in the lake, its file. */
  file?: string;
  /** For a copy in the archive, the Unix second from which Postgres need not hold the event. */
  keptUntil?: number;
  /** For a snapshot in the archive, the columns by which retention finds a later snapshot of the same subject. */
  snapshot?: object;
}

/** Postgres writes a huge double in JSON as an integer, so such an integer is compared as a double. */
const withExactIntegers = (_: string, value: unknown): unknown =>
  typeof value !== 'bigint' ? value : Math.abs(Number(value)) < 1e21 ? `${value}n` : Number(value);

/** One spelling of a value, whether it comes from a message, from Postgres or from Parquet. */
function spell(type: ColumnType, value: unknown, place: Place): string {
  if (value === null || value === undefined) return '\0';
  if (type === 'time' || type === 'date') return String(new Date(value as string).getTime());
  if (type === 'double') return String(Number(value));
  if (type !== 'json') return `${value as string}`;
  return JSON.stringify(withSortedKeys(place === 'lake' ? parseJson(value as string) : (value as Json)), withExactIntegers);
}

export function copyOf(kind: Kind, row: Record<string, unknown>, place: Place): Copy {
  const checksums = Buffer.allocUnsafe(4 * kind.fields.length);
  kind.fields.forEach(({ name, type }, index) => checksums.writeUInt32BE(crc32(spell(type, row[name], place)), 4 * index));
  const rawKey = String(row.raw_ref).replace(/#\d+$/, '');
  return { kind: kind.name, id: String(row.event_id), place, rawKey, checksums: checksums.toString('base64') };
}

/** The names of the fields in which two copies differ. */
export function differingFields({ fields }: Kind, ...copies: [Copy, Copy]): string[] {
  const [one, other] = copies.map(({ checksums = '' }) => Buffer.from(checksums, 'base64'));
  return fields.flatMap(({ name }, index) => (one?.readUInt32BE(4 * index) === other?.readUInt32BE(4 * index) ? [] : name));
}
