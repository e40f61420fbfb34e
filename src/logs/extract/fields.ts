import { isJsonObject, type Json } from '../../core/json.js';

export type Field = [name: string, value: string];

/** The name of the text in a line that belongs to no key. */
export const FREE_TEXT = 'message';

export const MAX_JSON_DEPTH = 100;

/** The scalar values of a JSON object under their dotted paths. An object in an array is an event of its own, and is left out. */
export function flatten(value: Json, path = '', fields: Field[] = [], depth = 0): Field[] {
  if (depth > MAX_JSON_DEPTH || value === null) return fields;
  if (isJsonObject(value)) for (const key in value) flatten(value[key] ?? null, path ? `${path}.${key}` : key, fields, depth + 1);
  else if (!Array.isArray(value)) fields.push([path, String(value)]);
  else if (!isJsonObject(value[0])) flatten(value[0] ?? null, path, fields, depth + 1);
  return fields;
}
