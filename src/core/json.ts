import { parse, stringify } from 'lossless-json';

/** A JSON value. Integers beyond 2^53 are bigints. */
export type Json = string | number | bigint | boolean | null | Json[] | JsonObject;
export interface JsonObject {
  [key: string]: Json;
}

/** Converting digits to a bigint takes quadratic time, so longer runs stay text. */
const MAX_DIGITS = 1000;

/** An integer written in decimal: a number where that is exact, and a bigint otherwise. */
export function exactInteger(digits: string): number | bigint {
  const number = Number(digits);
  return Number.isSafeInteger(number) ? number : BigInt(digits);
}

function parseNumber(token: string): Json {
  if (!/^-?\d+$/.test(token)) return Number(token);
  return token.length > MAX_DIGITS ? token : exactInteger(token);
}

/** An array or an object is put on the `stack`, to be looked into later. */
function isHuge(member: Json | undefined, stack: (Json[] | JsonObject)[]): boolean {
  if (typeof member === 'object' && member !== null) stack.push(member);
  return typeof member === 'number' && Math.abs(member) > Number.MAX_SAFE_INTEGER;
}

/** Whether JSON.parse may have rounded a number in `value`. It does not recurse, because JSON.parse accepts any depth. */
function holdsHugeNumber(value: Json): boolean {
  const stack: (Json[] | JsonObject)[] = [[value]];
  for (let next; (next = stack.pop());) {
    if (Array.isArray(next)) {
      for (const member of next) if (isHuge(member, stack)) return true;
    } else for (const key in next) if (isHuge(next[key], stack)) return true;
  }
  return false;
}

export function parseJson(text: string): Json {
  const value = JSON.parse(text) as Json;
  if (!holdsHugeNumber(value)) return value;
  return parse(text, null, { parseNumber, onDuplicateKey: ({ newValue }) => newValue }) as Json;
}

export function stringifyJson(value: unknown): string {
  try {
    return JSON.stringify(value);
  } catch (error) {
    if (!(error instanceof TypeError)) throw error;
    // JSON.stringify throws on bigints. They are rare, so serialising a second time costs little.
    return stringify(value) ?? 'null';
  }
}

const ESCAPES = /\\(?:\\|ud[89ab][\da-f]{2}\\ud[c-f][\da-f]{2}|(u0000|ud[89a-f][\da-f]{2}))/gi;

/** Replaces NUL and half surrogate pairs in JSON text by U+FFFD: neither Postgres nor strict readers can hold them. */
export function cleanJsonText(text: string): string {
  return text.includes('\\u') ? text.replace(ESCAPES, (escape, unstorable) => (unstorable ? '\ufffd' : escape)) : text;
}

export function isJsonObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Whether arrays and objects nest more than `levels` deep. */
export function nestsDeeperThan(value: unknown, levels: number): boolean {
  if (typeof value !== 'object' || value === null) return false;
  if (levels === 0) return true;
  for (const member of Array.isArray(value) ? value : Object.values(value)) if (nestsDeeperThan(member, levels - 1)) return true;
  return false;
}

/** A copy with everything deeper than `levels` left out, so that any value can be serialised without overflowing the stack. */
export function limitDepth(value: Json, levels: number): Json {
  if (typeof value !== 'object' || value === null) return value;
  if (levels === 0) return '…';
  if (Array.isArray(value)) return value.map((member) => limitDepth(member, levels - 1));
  return Object.fromEntries(Object.entries(value).map(([key, member]) => [key, limitDepth(member, levels - 1)]));
}

const MAX_TEMPLATES = 100;
const MAX_TEMPLATE_NAMES = 2000;
const templates = new Map<string, JsonObject>();

/** An object with these keys in sorted order. Records repeat a few sets of keys, and to copy a template is quicker than to sort. */
function sortedTemplate(keys: string[]): JsonObject {
  const names = JSON.stringify(keys);
  const template = templates.get(names) ?? Object.fromEntries(keys.toSorted().map((key) => [key, null]));
  if (templates.size >= MAX_TEMPLATES) templates.clear();
  if (names.length <= MAX_TEMPLATE_NAMES) templates.set(names, template);
  return template;
}

/** A copy whose objects have sorted keys, so that equal values serialise to the same text. */
export function withSortedKeys(value: Json): Json {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(withSortedKeys);
  const keys = Object.keys(value);
  const sorted = { ...sortedTemplate(keys) };
  for (const key of keys) sorted[key] = withSortedKeys(value[key] ?? null);
  return sorted;
}
