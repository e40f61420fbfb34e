// A finding may have been made under two names of a Worker. The view `worker_findings` sees that only while Postgres has the task,
// and findings outlast retention. So each later copy also gets a resolution, which a replay restores.
import { chunks, groupBy } from '../../core/collections.js';
import type { Services } from '../../pipeline/services.js';
import { recordDecisions } from '../../records/recorder.js';
import { sameIdAndSecond } from '../../views/task-names.js';
import { TaskRows } from '../../views/task-rows.js';
import { FINDINGS_AT_ONCE } from './detect.js';

export async function resolveDuplicates(services: Services): Promise<void> {
  const { database } = services.backends;
  const alike = await database.query<{ event_id: string; task_key: string; file_key: string }>(
    `WITH open AS (
       SELECT event_id, cursor, task_key, file_key, submitted, task_id FROM threatweir.findings
       WHERE NOT EXISTS (SELECT FROM threatweir.resolutions WHERE problem_id = findings.event_id))
     SELECT event_id, task_key, file_key FROM open AS own
     WHERE EXISTS (SELECT FROM open AS other WHERE ${sameIdAndSecond('own', 'other')} AND own.file_key = other.file_key AND own.task_key <> other.task_key)
     ORDER BY cursor`,
  );
  const names = await new TaskRows(services, database).mainNames(alike.map(({ task_key }) => task_key));
  const copies = groupBy(alike, ({ task_key, file_key }) => `${names.get(task_key)?.task_key ?? task_key} ${file_key}`);
  const resolutions = [...copies.values()].flatMap(([first, ...later]) =>
    later.map(({ event_id }) => ({
      ...{ problem: 'findings', problem_id: event_id, resolution: 'duplicate', author: 'threatweir' },
      note: `The same as the finding ${first?.event_id}`,
    })),
  );
  for (const page of chunks(resolutions, FINDINGS_AT_ONCE)) await recordDecisions(services.recorder, 'resolutions', page);
}
