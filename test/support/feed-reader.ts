import { onTestFinished } from 'vitest';
import type { Json } from '../../src/core/json.js';
import { FeedConnection } from '../../src/sources/feeds/connection.js';
import { feedsOptions, type FeedOptions } from '../../src/sources/feeds/options.js';
import { READERS } from '../../src/sources/feeds/readers.js';
import type { Statement, Unusable } from '../../src/sources/feeds/statement.js';

/** Drives the reader of a feed without a database. It holds what the steps have said, and their cursor. */
export function feedReader(settings: object) {
  const options = feedsOptions.parse([{ name: 'feed', retries: 0, proxy: 'none', ...settings }])[0] as FeedOptions;
  const connection = new FeedConnection(options, {});
  onTestFinished(() => connection.close());
  const held = new Map<string, Statement[]>();
  const access = {
    get: connection.get.bind(connection),
    heldEntries: async () => [...held.keys()].filter((entry) => held.get(entry)?.length),
  };
  let reader = READERS[options.type](options);
  const feed = {
    cursor: null as Json,
    unusable: [] as Unusable[],
    statements: () => [...held.values()].flat(),
    values: () =>
      feed
        .statements()
        .map(({ value }) => value)
        .sort(),
    check: () => reader.check(access),
    /** Forgets all but the cursor, as a new process does. */
    restart: () => void (reader = READERS[options.type](options)),
    /** Resolves to the values that are held. The poll is cut short if `afterStep` returns false. */
    async poll(afterStep?: () => unknown) {
      for await (const { entries, unusable, cursor } of reader.read(access, feed.cursor)) {
        for (const [entry, statements] of entries) held.set(entry, statements);
        feed.unusable.push(...unusable);
        feed.cursor = JSON.parse(JSON.stringify(cursor));
        if (afterStep?.() === false) break;
      }
      return feed.values();
    },
  };
  return feed;
}
