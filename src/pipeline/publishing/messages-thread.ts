// Turns pages into messages. The publisher calls this directly for a small set, and in a thread for a large one.
import type { Message } from '../../backends/topics/topics.js';
import { groupBy } from '../../core/collections.js';
import { cleanJsonText, stringifyJson } from '../../core/json.js';
import { asBuffer } from '../../core/thread.js';
import type { PageSet } from '../../records/page.js';
import { eventsOf } from '../../transforms/events.js';
import { TRANSFORMS } from '../../transforms/index.js';

/** The messages of a set of pages, by the name of their kind. */
export type MessagesByKind = Map<string, Message[]>;

export default function messagesOf({ set, key }: { set: PageSet; key: string }, transforms = TRANSFORMS): MessagesByKind {
  const pages = set.pages.map((page) => (Buffer.isBuffer(page.body) ? page : { ...page, body: asBuffer(page.body) }));
  const byKind = groupBy(eventsOf({ ...set, pages }, key, transforms), ({ kind }) => kind.name);
  return new Map(
    [...byKind].map(([name, events]) => [
      name,
      events.map(({ kind, event }) => ({ key: kind.key(event), value: cleanJsonText(stringifyJson(event)) })),
    ]),
  );
}
