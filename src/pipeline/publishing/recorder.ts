import type { Recorder } from '../../records/recorder.js';
import { newRawKey } from './archive.js';
import { transformPages } from './messages.js';
import type { Publisher, PublisherContext } from './publisher.js';

export function createRecorder(publisher: Publisher, { catalog }: PublisherContext): Recorder {
  return {
    async record(offered, key = newRawKey(offered)) {
      const set = await publisher.publishFirst(key, offered);
      await publisher.store([await transformPages(set, key, catalog)]);
      return set;
    },
    publishLater: (set) => publisher.publishLater(set),
  };
}
