import { queryLake } from './lake.js';
import { expectSameKeys } from './deployment.js';

const VERDICTS = ['unknown', 'known', 'suspicious', 'malicious'];

/** Postgres and the lake each hold every task that the simulated Workers ever had, and every file of it, once. */
export async function expectAllReports({ fleet, withBackends }) {
  const tasks = fleet.workers.flatMap((worker) =>
    worker.history.map((task) => ({ key: `${worker.name}/${task.id}/${task.submitted}`, files: worker.files(task) })),
  );
  const wanted = {
    worker_tasks: tasks.map(({ key, files }) => `${key} ${VERDICTS[Math.max(...files.map((file) => file.classification))]}`),
    worker_files: tasks.flatMap(({ key, files }) =>
      files.map((file) => [key, VERDICTS[file.classification], file.hashes.sha1, file.threat].filter(Boolean).join(' ')),
    ),
  };
  const columns = { worker_tasks: 'task_key, verdict', worker_files: 'task_key, verdict, sha1, threat_name' };
  await withBackends(async ({ database, objects }) => {
    for (const [kind, keys] of Object.entries(wanted)) {
      const select = `SELECT concat_ws(' ', ${columns[kind]}) AS key FROM`;
      expectSameKeys(
        `${kind} in Postgres`,
        (await database.query(`${select} ${kind}`)).map(({ key }) => key),
        keys,
      );
      expectSameKeys(
        `${kind} in the lake`,
        (await queryLake(objects, kind, `${select} lake`)).map(({ key }) => key),
        keys,
      );
    }
  });
}
