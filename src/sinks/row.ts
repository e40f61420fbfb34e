// A row is the form in which both sinks take an event. It is a few short strings, so it uses little memory while a batch fills.
import { stringifyJson } from '../core/json.js';
import type { ColumnType } from '../records/columns.js';
import type { Event, Kind } from '../records/kind.js';

export interface Row {
  id: string;
  /** The UTC date of the event's time. */
  day: string;
  /** The kind's fields, in the text format of Postgres's COPY, without the line break. */
  line: string;
}

const NULL = '\\N';
const SPECIAL = /[\\\t\n\r]/;
const ESCAPES: Record<string, string> = { '\\': '\\\\', '\t': '\\t', '\n': '\\n', '\r': '\\r' };
const UNESCAPES = Object.fromEntries(Object.entries(ESCAPES).map(([character, escape]) => [escape, character]));

export function escapeField(text: string): string {
  return SPECIAL.test(text) ? text.replace(new RegExp(SPECIAL, 'g'), (character) => ESCAPES[character] ?? character) : text;
}

function writeField(type: ColumnType, value: unknown): string {
  if (value === null) return NULL;
  if (type === 'text') return escapeField(value as string);
  return type === 'json' ? escapeField(stringifyJson(value)) : `${value as string}`;
}

export const dayOfEvent = (kind: Kind, event: Event): string => kind.time(event).slice(0, 10);

export function toRow(kind: Kind, event: Event): Row {
  const line = kind.fields.map(({ name, type }) => writeField(type, event[name])).join('\t');
  return { id: event.event_id, day: dayOfEvent(kind, event), line };
}

export const toRows = (kind: Kind, events: Event[]): Row[] => events.map((event) => toRow(kind, event));

/** Splits a row's `line` into its unescaped fields. A SQL NULL becomes null. */
export function readLine(line: string): (string | null)[] {
  return line
    .split('\t')
    .map((field) =>
      field === NULL ? null : field.includes('\\') ? field.replace(/\\./g, (escape) => UNESCAPES[escape] ?? escape) : field,
    );
}

/** Converts a row back to the JSON of its topic message. */
export function rowAsJson({ fields }: Kind, { line }: Row): string {
  const values = readLine(line);
  const members = fields.map(({ name, type }, index) => {
    const value = values[index] ?? null;
    return `"${name}":${['text', 'time', 'date'].includes(type) ? JSON.stringify(value) : value}`;
  });
  return `{${members.join(',')}}`;
}

/** The first copy of each event, in the order of their ids. Writers that lock rows in one order do not deadlock. */
export function distinctInOrder(rows: Row[]): Row[] {
  const sorted = rows.toSorted((a, b) => (a.id < b.id ? -1 : a.id > b.id ? 1 : 0));
  return sorted.filter(({ id }, index) => id !== sorted[index - 1]?.id);
}
