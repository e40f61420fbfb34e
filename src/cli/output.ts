import { Option } from 'commander';
import type { Table } from '../backends/database/database.js';
import { chunks } from '../core/collections.js';
import { csvLine, toText } from '../core/csv.js';
import { stringifyJson } from '../core/json.js';
import { printable } from './printable.js';
import type { Terminal } from './terminal.js';

export type Format = keyof typeof FORMATS;

export interface Printing {
  format: Format;
}

/** A cell that is wider than this is printed whole, but does not widen its column. */
const WIDEST_COLUMN = 100;

/** Exact decimals, such as amounts of money, come as text. */
const isNumber = (value: unknown): boolean =>
  typeof value === 'string' ? /^-?\d+\.\d+$/.test(value) : ['number', 'bigint'].includes(typeof value);

function* table({ columns, rows }: Table): Iterable<string> {
  const lines = [columns, ...rows].map((row) => row.map((value) => printable(toText(value))));
  const widths = columns.map((_, index) =>
    lines.reduce((width, line) => Math.max(width, Math.min(WIDEST_COLUMN, line[index]?.length ?? 0)), 0),
  );
  const numeric = columns.map((_, index) => rows.some((row) => isNumber(row[index])));
  for (const line of lines) {
    yield line
      .map((cell, index) => cell[numeric[index] ? 'padStart' : 'padEnd'](widths[index] ?? 0))
      .join('  ')
      .trimEnd();
  }
}

function* csv({ columns, rows }: Table): Iterable<string> {
  for (const row of [columns, ...rows]) yield csvLine(row);
}

function* json({ columns, rows }: Table): Iterable<string> {
  // A repeated column name gets a suffix, since an object can hold each key only once.
  const keys = columns.map((name, index) => (columns.indexOf(name) === index ? name : `${name}_${index + 1}`));
  const plain = (value: unknown): unknown => (value instanceof Uint8Array ? toText(value) : value);
  yield '[';
  for (const [place, row] of rows.entries()) {
    yield `  ${stringifyJson(Object.fromEntries(keys.map((key, index) => [key, plain(row[index])])))}${place < rows.length - 1 ? ',' : ''}`;
  }
  yield ']';
}

const FORMATS = { table, json, csv };

export function formatOption(...more: string[]): Option {
  return new Option('--format <format>', 'how to print the rows').choices([...Object.keys(FORMATS), ...more]).default('table');
}

export function* tableLines(content: Table, format: Format): Iterable<string> {
  for (const line of FORMATS[format](content)) yield `${line}\n`;
}

export function printTable(terminal: Terminal, content: Table, format: Format): void {
  for (const lines of chunks(FORMATS[format](content), 1000)) terminal.print(lines.join('\n'));
}

export function printRows<Row extends object>(
  terminal: Terminal,
  columns: readonly (keyof Row & string)[],
  rows: Row[],
  format: Format,
): void {
  printTable(terminal, { columns: [...columns], rows: rows.map((row) => columns.map((column) => row[column])) }, format);
}
