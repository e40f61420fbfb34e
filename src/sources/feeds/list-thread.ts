import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { Failure, type FailureCode } from '../../core/failure.js';
import { readList } from './formats/list.js';
import type { Reading } from './statement.js';

/** A `Failure` would lose its class on the way from a thread, so it is returned as plain data. */
export type ListOutcome = { reading: Reading; endsInLine: boolean } | { code: FailureCode; message: string; remedy?: string };

export default function parseList({ body, column }: { body: Uint8Array; column?: string }): ListOutcome {
  try {
    const text = legacyHookDecode(body);
    // JSON that is cut short does not parse, so it needs no line break to show that it is whole.
    return { reading: readList(text, { column }), endsInLine: !/[^\n\r\]}]$/.test(text.slice(-1)) };
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    return { code: error.code, message: error.message, remedy: error.details.remedy };
  }
}
