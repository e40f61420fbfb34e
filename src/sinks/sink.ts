import type { Event, Kind } from '../records/kind.js';
import { toLines } from '../records/lines.js';

/** A batch of one kind is written when it reaches any of these limits. */
export interface Batching {
  rows: number;
  bytes: number;
  ageMs: number;
  /** How many batches may be written at once. */
  concurrency: number;
}

export interface Sink {
  /** The last part of the name of the sink's consumer group. */
  name: string;
  batching: Batching;
  /**
   * Takes lines that have been checked against the kind, and resolves once every event is durable. Events that the sink holds already are left unchanged. It rejects with the code
   * `unstorable` if an event can never be stored; after any other rejection the batch is retried.
   */
  write(kind: Kind, lines: Buffer[]): Promise<void>;
  /** Called before `write` for each event whose message lacks our checksum, as the messages of release 0.1.0 do. */
  onUnchecked?(kind: Kind, event: Event): Promise<void>;
  /** Deletes the sink's expired bookkeeping. It is called whenever retention is applied. */
  prune?(): Promise<void>;
}

export function writeEvents(sink: Sink, kind: Kind, events: Event[]): Promise<void> {
  return sink.write(kind, [toLines(events)]);
}
