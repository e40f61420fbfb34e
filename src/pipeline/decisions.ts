import type { Database } from '../backends/database/database.js';
import { groupBy } from '../core/collections.js';
import { stringifyJson } from '../core/json.js';
import { rawPage, type PageSet } from '../records/page.js';
import { PostgresSink } from '../sinks/postgres.js';
import { writeEvents } from '../sinks/sink.js';
import { newRawKey } from './archive.js';
import { storedEventsOf } from './messages.js';
import type { Pipeline } from './pipeline.js';

/** For a decision that must hold from now on, although the sinks may not be running. They find it stored later. */
export async function storeNow(database: Database, set: PageSet, key: string): Promise<void> {
  for (const [kind, all] of groupBy(await storedEventsOf(set, key), (one) => one.kind))
    await writeEvents(
      new PostgresSink(database),
      kind,
      all.map(({ event }) => event),
    );
}

/** Archives, publishes and stores an operator's decisions. `type` names their page, and their folder in the archive. */
export async function putOnRecord({ backends, publisher }: Pipeline, type: string, rows: object[]): Promise<void> {
  const set = { source: type, stream: 'operator', pages: [rawPage(type, {}, Buffer.from(stringifyJson(rows)))] };
  const key = newRawKey(set);
  await storeNow(backends.database, await publisher.publishFirst(key, set), key);
}
