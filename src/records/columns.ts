// The types that a record's fields may have. Each has one form in a topic message, in Postgres and in Parquet.
import { z } from 'zod';
import { isHex } from '../core/hashes.js';
import { nestsDeeperThan, type Json } from '../core/json.js';
import { VERDICTS } from './verdict.js';

export type ColumnType = 'text' | 'integer' | 'double' | 'boolean' | 'time' | 'date' | 'json';

export interface Column<T = unknown> {
  type: ColumnType;
  nullable: boolean;
  /** Set if invoices are made from the column. A value that does not fit it then never becomes null. */
  billed?: boolean;
  /** Validates the value in the form that it has in a topic message. */
  schema: z.ZodType<T>;
}

export interface Field {
  name: string;
  type: ColumnType;
}

/** How deep a JSON column may nest. Real records reach about ten. */
export const MAX_DEPTH = 100;

function column<T>(type: ColumnType, schema: z.ZodType<T>): Column<T> {
  return { type, nullable: false, schema };
}

export const text = column('text', z.string());
export const boolean = column('boolean', z.boolean());

/** 64 bits, signed. */
export const integer = column<number | bigint>('integer', z.union([z.int(), z.int64()]));

/** JSON writes a large double without an exponent, so it is parsed as a bigint and has to be converted back. */
export const double = column('double', z.union([z.number(), z.bigint().transform(Number)]));

export const verdict = column('text', z.enum(VERDICTS));

/** ISO 8601 in UTC. */
export const time = column('time', z.iso.datetime());

/** YYYY-MM-DD. */
export const date = column('date', z.iso.date());

export const json = column(
  'json',
  z.custom<Json>((value) => value != null && !nestsDeeperThan(value, MAX_DEPTH), `must be JSON at most ${MAX_DEPTH} levels deep`),
);

const hex = (digits: number): Column<string> =>
  column(
    'text',
    z.custom<string>((value) => isHex(value, digits), `must be ${digits} hex digits in lower case`),
  );
export const md5 = hex(32);
export const sha1 = hex(40);
export const sha256 = hex(64);

/** Makes a column nullable. A message that lacks the field reads as null, so a column can be added to a released kind. */
export function optional<T>({ type, schema }: Column<T>): Column<T | null> {
  return { type, nullable: true, schema: schema.nullable().default(null) };
}
