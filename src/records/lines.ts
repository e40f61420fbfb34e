// Lines are the form in which events travel in bulk: each event's JSON, as in its topic message, followed by a line break.
import { cleanJsonText, stringifyJson } from '../core/json.js';
import type { Event } from './kind.js';

const LINE_BREAK = 10;

export const lineOf = (event: Event): string => cleanJsonText(stringifyJson(event));

export const toLines = (events: Event[]): Buffer => joinLines(events.map(lineOf));

/** Each line without its line break. Nothing is copied. */
export function splitLines(lines: Buffer): Buffer[] {
  const split: Buffer[] = [];
  for (let start = 0, end; (end = lines.indexOf(LINE_BREAK, start)) >= 0; start = end + 1) split.push(lines.subarray(start, end));
  return split;
}

export function joinLines(values: (Buffer | string)[]): Buffer {
  let bytes = values.length;
  for (const value of values) bytes += Buffer.byteLength(value);
  const lines = Buffer.allocUnsafe(bytes);
  let at = 0;
  for (const value of values) {
    at += typeof value === 'string' ? lines.write(value, at) : (lines.set(value, at), value.length);
    lines[at++] = LINE_BREAK;
  }
  return lines;
}

export function countLines(all: Buffer[]): number {
  let count = 0;
  for (const lines of all) for (let at = 0; (at = lines.indexOf(LINE_BREAK, at) + 1) > 0;) count++;
  return count;
}
