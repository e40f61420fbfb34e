// Values as the service writes them. Each schema reads the JSON form and the XML form, in which everything is text and
// an empty element stands for an empty list, an empty object or nothing.
import { z } from 'zod';
import { isHex } from '../core/hashes.js';
import { exactInteger, isJsonObject, type Json, type JsonObject } from '../core/json.js';
import { isoTime, readTime } from '../core/time.js';

/** `read` returns undefined for a value that is not `what` it should be. */
function reading<T>(what: string, read: (value: unknown) => T | undefined): z.ZodType<T> {
  return z.transform((value, context) => {
    const result = read(value);
    if (result !== undefined) return result;
    context.issues.push({ code: 'custom', input: value, message: value === undefined ? 'is missing' : `must be ${what}` });
    return z.NEVER;
  });
}

const isAbsent = (value: unknown): boolean => value == null || value === '';

export const text = reading('text', (value) =>
  ['string', 'number', 'bigint'].includes(typeof value) ? String(value) : undefined,
);

export const integer = reading<number | bigint>('a whole number', (value) => {
  if (typeof value === 'bigint' || Number.isSafeInteger(value)) return value as number | bigint;
  return typeof value === 'string' && /^\s*-?\d{1,19}\s*$/.test(value) ? exactInteger(value) : undefined;
});

export const number = reading('a number', (value) => {
  const read = typeof value === 'string' && value.trim() ? Number(value) : typeof value === 'bigint' ? Number(value) : value;
  return typeof read === 'number' && Number.isFinite(read) ? read : undefined;
});

export const anything = z.custom<Json>();

const BOOLEANS = new Map(Object.entries({ true: true, false: false, 1: true, 0: false }));
export const boolean = reading('true or false', (value) =>
  typeof value === 'object' ? undefined : BOOLEANS.get(`${value as string}`.trim().toLowerCase()),
);

/** As Unix seconds. */
export const seconds = reading('a time', readTime);

/** As ISO text. */
export const time = reading('a time', (value) => {
  const read = readTime(value);
  return read === undefined ? undefined : isoTime(read);
});

/** As YYYY-MM-DD. */
export const day = time.transform((iso) => iso.slice(0, 10));

function hash(digits: number): z.ZodType<string> {
  return reading(`${digits} hex digits`, (value) => {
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

/** Left out, it is empty. */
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
export const lists = reading<JsonObject>('an object', (value) => {
  if (isAbsent(value) || (Array.isArray(value) && value.length === 0)) return {};
  if (!isJsonObject(value)) return undefined;
  if (!Object.values(value).some(isAbsent)) return value;
  return Object.fromEntries(Object.entries(value).map(([name, members]) => [name, isAbsent(members) ? [] : members]));
}).default({});

/** The fields of `value` that `shape` does not name, or null if there are none. */
export function extraFields(value: Json, shape: object): JsonObject | null {
  if (!isJsonObject(value)) return null;
  const names = Object.keys(value).filter((name) => !Object.hasOwn(shape, name));
  return names.length > 0 ? Object.fromEntries(names.map((name) => [name, value[name] ?? null])) : null;
}
