import type { Event, Kind } from '../records/kind.js';
import { toRows, type Row } from './row.js';

/** A batch of one kind is written when it reaches any of these limits. */
export interface Batching {
  rows: number;
  bytes: number;
  ageMs: number;
  /** How many batches may be written at once. */
  concurrency: number;
}

export interface Sink {
  /** Names its consumer group. */
  name: string;
  batching: Batching;
  /**
   * Resolves once every event is durable. Events that it holds already are left as they are. It rejects with the code
   * `unstorable` if an event can never be stored; after any other rejection the batch is offered again.
   */
  write(kind: Kind, rows: Row[]): Promise<void>;
  /** Deletes the sink's expired bookkeeping. It is called whenever retention is applied. */
  prune?(): Promise<void>;
}

export function writeEvents(sink: Sink, kind: Kind, events: Event[]): Promise<void> {
  return sink.write(kind, toRows(kind, events));
}
