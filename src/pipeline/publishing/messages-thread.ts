// Turns pages into lines. The publisher calls this directly for a small set, and in a thread for a large one.
import { groupBy } from '../../core/collections.js';
import { asBuffer } from '../../core/thread.js';
import { toLines } from '../../records/lines.js';
import type { PageSet } from '../../records/page.js';
import { eventsOf } from '../../transforms/events.js';
import { TRANSFORMS } from '../../transforms/index.js';

/** Some events of one kind, with the key of each one's message. */
export interface KindLines {
  kind: string;
  keys: string[];
  lines: Buffer;
}

export interface Transformed {
  parts: KindLines[];
  /** The bugs that transforms threw. Their pages are dead letters among the events. */
  bugs: Error[];
}

/** `first` is the index that the set's first page has in the raw object `key`. */
export default function transform(
  { set, key, first }: { set: PageSet; key: string; first: number },
  transforms = TRANSFORMS,
): Transformed {
  const pages = set.pages.map((page) => (Buffer.isBuffer(page.body) ? page : { ...page, body: asBuffer(page.body) }));
  const bugs: Error[] = [];
  const events = eventsOf({ ...set, pages }, key, { transforms, first, onBug: (bug) => bugs.push(bug) });
  const parts = [...groupBy(events, ({ kind }) => kind)].map(([kind, ofKind]) => ({
    kind: kind.name,
    keys: ofKind.map(({ event }) => kind.key(event)),
    lines: toLines(ofKind.map(({ event }) => event)),
  }));
  return { parts, bugs };
}
