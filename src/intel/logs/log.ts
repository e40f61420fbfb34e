// Logs are handled as Latin-1, in which each character is one byte. So whatever their encoding, they come out as they went in.
import type { Find, Match } from './search.js';

export interface LogRecord {
  /** The record as it was read, with its line ending. */
  raw: string;
  /** A `header` is written even when only matches are. `filler` is a blank line, or the rest of one that is too long. */
  kind: 'event' | 'unparsed' | 'header' | 'filler';
  finds: Find[];
  /** The record as it is to be written. Without it, it is written as it was read. */
  enriched?: (matches: Match[]) => string;
}

export interface LogFormat {
  /** Reads the record that begins at `start`. Undefined if more text may belong to it, which is never so once the log has `ended`. */
  read(text: string, start: number, ended: boolean): LogRecord | undefined;
}

/** A longer record passes through as one that does not parse. */
export const MAX_RECORD_BYTES = 4_000_000;

/** Decodes part of a log as UTF-8, to search it. ASCII is the same either way, so it is not copied. */
export const decoded = (bytes: string): string => (/[\x80-\xff]/.test(bytes) ? Buffer.from(bytes, 'latin1').toString() : bytes);

export const encoded = (text: string): string => Buffer.from(text).toString('latin1');
