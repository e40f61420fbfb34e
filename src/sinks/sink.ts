import type { Event, Kind } from '../records/kind.js';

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
  write(kind: Kind, events: Event[]): Promise<void>;
}

/** The first copy of each event, in the order of their ids. Writers that lock rows in one order do not deadlock. */
export function distinctInOrder(events: Event[]): Event[] {
  const sorted = events.toSorted((a, b) => (a.event_id < b.event_id ? -1 : a.event_id > b.event_id ? 1 : 0));
  return sorted.filter((event, index) => event.event_id !== sorted[index - 1]?.event_id);
}
