import { stringifyJson } from './json.js';

export function toText(value: unknown): string {
  if (value == null) return '';
  if (value instanceof Date) return value.toJSON() ?? '';
  if (value instanceof Uint8Array) return `\\x${Buffer.from(value).toString('hex')}`;
  return typeof value === 'object' ? stringifyJson(value) : `${value as string}`;
}

/** A spreadsheet would run text that begins like a formula, so such text gets a leading apostrophe. Negative numbers do not. */
export function withoutFormula(text: string): string {
  return /^\s*[=+\-@]|^[\t\r]/.test(text) && !/^-\d+(\.\d+)?(e[+-]?\d+)?$/.test(text) ? `'${text}` : text;
}

export function csvCell(value: unknown): string {
  const safe = withoutFormula(toText(value));
  return /[",;|\t\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

export function csvLine(values: unknown[], delimiter = ','): string {
  return values.map(csvCell).join(delimiter);
}
