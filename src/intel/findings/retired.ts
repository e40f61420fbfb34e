// A finding needs its task, which retention may have deleted long before the file turned out bad. The archive still has the report.
import type { Sql } from '../../backends/database/database.js';
import { chunks, groupBy } from '../../core/collections.js';
import { storedEventsOf } from '../../pipeline/publishing/messages.js';
import type { Services } from '../../pipeline/services.js';
import { rawKeyOf } from '../../records/kind.js';
import { gapPage } from '../../records/page.js';
import { workerFiles, workerTasks } from '../../records/worker-task.js';
import { insertEvents } from '../../sinks/postgres.js';
import type { KindEvent } from '../../transforms/events.js';
import type { RetiredAnalysis } from './detect.js';

const EVENTS_AT_ONCE = 2000;

/** The deleted events that findings need: these analyses, their tasks, and the files that were submitted. */
export async function readRetired(services: Services, analyses: RetiredAnalysis[]): Promise<KindEvent[]> {
  const { archive, catalog, retryBackend, recorder } = services;
  const ids = new Set(analyses.map(({ event_id }) => event_id));
  const keys = new Set(analyses.map(({ raw_ref }) => rawKeyOf(raw_ref)));
  const found: KindEvent[][] = [];
  for await (const { key, set, problem } of archive.readAll([...keys], retryBackend)) {
    if (!set) {
      const detail = `A file that a Worker let pass has turned out bad, and the report of that cannot be read (${problem}). The lake has its task.`;
      const place = { source: 'findings', stream: 'workers' };
      await recorder.record({
        ...place,
        pages: [gapPage({ ...place, reason: 'report_lost', from_time: null, to_time: null, subject: key, detail })],
      });
    }
    const all = set ? await storedEventsOf(set, key, catalog) : [];
    const tasks = new Set(all.flatMap(({ event }) => (ids.has(event.event_id) ? [event.task_key] : [])));
    const isNeeded = ({ kind, event }: KindEvent): boolean =>
      kind.name === workerTasks.name ||
      (kind.name === workerFiles.name && (event.is_submitted === true || ids.has(event.event_id)));
    found.push(all.filter((one) => tasks.has(one.event.task_key) && isNeeded(one)));
  }
  return found.flat();
}

/** Runs `read` while the transaction `sql` has these events again. They are then taken back, with all that their triggers did. */
export async function withRetired<T>(sql: Sql, events: KindEvent[], read: () => Promise<T>): Promise<T> {
  if (events.length === 0) return read();
  await sql.query('SAVEPOINT retired');
  for (const [kind, own] of groupBy(events, (one) => one.kind))
    for (const some of chunks(
      own.map(({ event }) => event),
      EVENTS_AT_ONCE,
    ))
      await insertEvents(sql, kind, some);
  const result = await read();
  await sql.query('ROLLBACK TO retired');
  return result;
}
