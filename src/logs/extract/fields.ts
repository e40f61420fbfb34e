import { isJsonObject, nestsDeeperThan, type Json } from '../../core/json.js';

export type Field = [name: string, value: string];

/** The name of the text in a line that belongs to no key. */
export const FREE_TEXT = 'message';

export const MAX_JSON_DEPTH = 100;

/**
 * The scalar values of a JSON object under their dotted paths. A list of headers is given as JSON. An object in any other array is an
 * event of its own, and is left out.
 */
export function flatten(value: Json, path = '', fields: Field[] = [], depth = 0): Field[] {
  if (depth > MAX_JSON_DEPTH || value === null) return fields;
  if (isJsonObject(value)) for (const key in value) flatten(value[key] ?? null, path ? `${path}.${key}` : key, fields, depth + 1);
  else if (!Array.isArray(value)) fields.push([path, String(value)]);
  else if (/headers?$/i.test(path) && !nestsDeeperThan(value, 4)) fields.push([path, JSON.stringify(value)]);
  else if (!isJsonObject(value[0])) flatten(value[0] ?? null, path, fields, depth + 1);
  return fields;
}

/** The same with every member of each array, under the array's path. */
export function flattenAll(value: Json, path = '', fields: Field[] = [], depth = 0): Field[] {
  if (depth > MAX_JSON_DEPTH || value === null) return fields;
  if (typeof value !== 'object') fields.push([path, String(value)]);
  else if (Array.isArray(value)) for (const member of value) flattenAll(member, path, fields, depth + 1);
  else for (const key in value) flattenAll(value[key] ?? null, path ? `${path}.${key}` : key, fields, depth + 1);
  return fields;
}

const MAX_CACHED = 10_000;

/** Remembers what follows from a field's name. A log has few names, and has them on every line. */
export function byName<T extends object | string | number | boolean>(compute: (name: string) => T): (name: string) => T {
  const known = new Map<string, T>();
  return (name) => {
    let result = known.get(name);
    if (result !== undefined) return result;
    if (known.size >= MAX_CACHED) known.clear();
    result = compute(name);
    if (name.length <= 200) known.set(name, result);
    return result;
  };
}

/** A name in lower case and without punctuation. Log Analytics adds a letter for the type to each name, which is left out too. */
export const plainName = (name: string): string => name.toLowerCase().replace(/_[sdt]$|[^a-z\d]/g, '');
