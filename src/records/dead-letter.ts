import { text } from './columns.js';
import { defineKind, type EventOf } from './kind.js';

/** A record that could not be stored as a row. */
export const deadLetters = defineKind({
  name: 'dead_letters',
  columns: {
    source: text,
    stream: text,
    reason: text,
    /** The record as text, cut short if it is long. The raw archive holds it whole. */
    payload: text,
    /** Distinguishes this record from the other dead letters of its stream. */
    fingerprint: text,
  },
  identity: (row) => [row.source, row.stream, row.fingerprint],
  key: (row) => row.fingerprint,
  timeMayVary: true,
});

/**
 * Begins the reason of a feed's entry that can be no indicator. Sound feeds always have a few, and nothing can be done about them,
 * so these dead letters are no sign of ill health.
 */
export const LEFT_OUT = 'Left out: ';

export type DeadLetter = EventOf<typeof deadLetters>;
