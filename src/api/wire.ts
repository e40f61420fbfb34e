// Schemas for values as the service writes them. Each reads both the JSON form and the XML form, in which everything is text, and
// an empty element stands for an empty list, an empty object or null.
import { z } from 'zod';
import { isHex } from '../core/hashes.js';
import { exactInteger, isJsonObject, type Json, type JsonObject } from '../core/json.js';
import { isoTime, readTime } from '../core/time.js';

/** Makes a schema from `read`, which returns undefined for an invalid value. `what` completes the message "must be …". */
function schemaFrom<T>(what: string, read: (value: unknown) => T | undefined): z.ZodType<T> {
  return z.transform((value, context) => {
    const result = read(value);
    if (result !== undefined) return result;
    context.issues.push({ code: 'custom', input: value, message: value === undefined ? 'is missing' : `must be ${what}` });
    return z.NEVER;
  });
}

export const isAbsent = (value: unknown): boolean => value == null || value === '';

export const text = schemaFrom('text', (value) =>
  ['string', 'number', 'bigint'].includes(typeof value) ? String(value) : undefined,
);

export const integer = schemaFrom<number | bigint>('a whole number', (value) => {
  if (typeof value === 'bigint' || Number.isSafeInteger(value)) return value as number | bigint;
  return typeof value === 'string' && /^\s*-?\d{1,19}\s*$/.test(value) ? exactInteger(value) : undefined;
});

export const number = schemaFrom('a number', (value) => {
  const read = typeof value === 'string' && value.trim() ? Number(value) : typeof value === 'bigint' ? Number(value) : value;
  return typeof read === 'number' && Number.isFinite(read) ? read : undefined;
});

export const anything = z.custom<Json>();

const BOOLEANS = new Map(Object.entries({ true: true, false: false, 1: true, 0: false }));
export const boolean = schemaFrom('true or false', (value) =>
  typeof value === 'object' ? undefined : BOOLEANS.get(`${value as string}`.trim().toLowerCase()),
);

/** A time, read as Unix seconds. */
export const seconds = schemaFrom('a time', readTime);

/** A time, read as ISO 8601 text. */
export const time = schemaFrom('a time', (value) => {
  const read = readTime(value);
  return read === undefined ? undefined : isoTime(read);
});

/** A time, read as its UTC date: YYYY-MM-DD. */
export const day = time.transform((iso) => iso.slice(0, 10));

function hash(digits: number): z.ZodType<string> {
  return schemaFrom(`${digits} hex digits`, (value) => {
    const hex = typeof value === 'string' ? value.trim().toLowerCase() : '';
    return isHex(hex, digits) ? hex : undefined;
  });
}
export const md5 = hash(32);
export const sha1 = hash(40);
export const sha256 = hash(64);

export function optional<T>(schema: z.ZodType<T>): z.ZodType<T | null> {
  return z.preprocess((value) => (isAbsent(value) ? null : value), schema.nullable()).default(null);
}

/** A list that is read as `[]` if it is absent. */
export function list<T>(member: z.ZodType<T>): z.ZodType<T[]> {
  return z.preprocess((value) => (isAbsent(value) ? [] : value), z.array(member)).default([]);
}

/** An object that may be left out, or be an empty element, and is then read as `{}`. */
export function section<T>(schema: z.ZodType<T>): z.ZodType<T> {
  return z.preprocess((value) => (isAbsent(value) ? {} : value), schema).prefault({});
}

/** A list whose members are checked one by one, later, so that a bad one does not fail the rest. */
export const items = list(anything);

/** An object of lists, such as tags by their type. */
export const lists = schemaFrom<JsonObject>('an object', (value) => {
  if (isAbsent(value) || (Array.isArray(value) && value.length === 0)) return {};
  if (!isJsonObject(value)) return undefined;
  if (!Object.values(value).some(isAbsent)) return value;
  return Object.fromEntries(Object.entries(value).map(([name, members]) => [name, isAbsent(members) ? [] : members]));
}).default({});

/** The fields of `value` that `shape` does not name, or null if there are none. */
export function extraFields(value: Json, shape: object): JsonObject | null {
  if (!isJsonObject(value)) return null;
  const names: string[] = [];
  for (const name in value) if (!Object.hasOwn(shape, name)) names.push(name);
  return names.length > 0 ? Object.fromEntries(names.map((name) => [name, value[name] ?? null])) : null;
}
