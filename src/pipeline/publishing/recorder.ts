import { chunks, groupBy } from '../../core/collections.js';
import { toLines } from '../../records/lines.js';
import type { Recorder } from '../../records/recorder.js';
import { PostgresSink } from '../../sinks/postgres.js';
import { newRawKey } from './archive.js';
import { storedEventsOf } from './messages.js';
import type { Publisher, PublisherContext } from './publisher.js';

export function createRecorder(publisher: Publisher, { backends, catalog }: PublisherContext): Recorder {
  const postgres = new PostgresSink(backends.database);
  return {
    async record(offered, key = newRawKey(offered)) {
      const set = await publisher.publishFirst(key, offered);
      // No sink may be running. When the Postgres sink reads these events later, it finds them stored and ignores them.
      for (const [kind, ofKind] of groupBy(await storedEventsOf(set, key, catalog), (one) => one.kind)) {
        const lines = ofKind.map(({ event }) => toLines([event]));
        for (const batch of chunks(lines, postgres.batching.bytes, ({ length }) => length)) await postgres.write(kind, batch);
      }
      return set;
    },
    publishLater: (set) => publisher.publishLater(set),
  };
}
