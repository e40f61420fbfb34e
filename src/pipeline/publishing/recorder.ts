import { groupBy } from '../../core/collections.js';
import type { Recorder } from '../../records/recorder.js';
import { PostgresSink } from '../../sinks/postgres.js';
import { writeEvents } from '../../sinks/sink.js';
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
        const events = ofKind.map(({ event }) => event);
        await writeEvents(postgres, kind, events);
      }
      return set;
    },
    publishLater: (set) => publisher.publishLater(set),
  };
}
