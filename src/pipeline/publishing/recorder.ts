import { chunks } from '../../core/collections.js';
import { joinLines } from '../../records/lines.js';
import type { Recorder } from '../../records/recorder.js';
import { PostgresSink } from '../../sinks/postgres.js';
import { newRawKey } from './archive.js';
import { linesOfKind, transformPages } from './messages.js';
import type { Publisher, PublisherContext } from './publisher.js';

export function createRecorder(publisher: Publisher, { backends, catalog }: PublisherContext): Recorder {
  const postgres = new PostgresSink(backends.database);
  return {
    async record(offered, key = newRawKey(offered)) {
      const set = await publisher.publishFirst(key, offered);
      // No sink may be running. When the Postgres sink reads these events later, it finds them stored and ignores them.
      const transformed = await transformPages(set, key, catalog);
      for (const kind of catalog.kinds)
        for (const batch of chunks(linesOfKind(transformed, kind), postgres.batching.bytes, ({ length }) => length + 1))
          await postgres.write(kind, [joinLines(batch)]);
      return set;
    },
    publishLater: (set) => publisher.publishLater(set),
  };
}
