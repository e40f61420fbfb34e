// Turns pages into messages. The publisher calls this directly for a small set, and in a thread for a large one.
import type { Message } from '../../backends/topics/topics.js';
import { groupBy } from '../../core/collections.js';
import { cleanJsonText, stringifyJson } from '../../core/json.js';
import { asBuffer } from '../../core/thread.js';
import type { PageSet } from '../../records/page.js';
import { eventsOf, type KindEvent } from '../../transforms/events.js';
import { TRANSFORMS } from '../../transforms/index.js';

export interface Transformed {
  /** The messages, by the name of their kind. */
  byKind: Map<string, Message[]>;
  /** The bugs that transforms threw. Their pages are dead letters among the messages. */
  bugs: Error[];
}

export default function messagesOf({ set, key }: { set: PageSet; key: string }, transforms = TRANSFORMS): Transformed {
  const pages = set.pages.map((page) => (Buffer.isBuffer(page.body) ? page : { ...page, body: asBuffer(page.body) }));
  const bugs: Error[] = [];
  const events = eventsOf({ ...set, pages }, key, transforms, (bug) => bugs.push(bug));
  const toMessage = ({ kind, event }: KindEvent): Message => ({
    key: kind.key(event),
    value: cleanJsonText(stringifyJson(event)),
  });
  const byKind = [...groupBy(events, ({ kind }) => kind.name)].map(([name, ofKind]) => [name, ofKind.map(toMessage)] as const);
  return { byKind: new Map(byKind), bugs };
}
