import { expect, test } from 'vitest';
import { workerFiles, workerTasks } from '../../../src/records/worker-task.js';
import { PostgresSink } from '../../../src/sinks/postgres.js';
import { writeEvents } from '../../../src/sinks/sink.js';
import { freshDatabase, openMigrated } from '../../support/backends.js';
import { report, reportedFile, reportEvents } from '../../support/events.js';

/** Stores the reports as one task in one batch, and as another in reverse, one by one. Resolves to each task with its files. */
async function inEitherOrder(reportsOf) {
  const { database } = await openMigrated(await freshDatabase());
  const sink = new PostgresSink(database);
  const observed = (reports) =>
    reports.map((given, index) =>
      reportEvents(given, { worker: 'one', cancelled: !given.processed }, new Date(index * 1000).toISOString()),
    );
  for (const batch of [observed(reportsOf(1)), ...observed(reportsOf(2).reverse()).map((events) => [events])]) {
    await writeEvents(
      sink,
      workerTasks,
      batch.flatMap(({ tasks }) => tasks),
    );
    await writeEvents(
      sink,
      workerFiles,
      batch.flatMap(({ files }) => files),
    );
  }
  return database.query(
    `SELECT *, (SELECT jsonb_agg(files ORDER BY file_name) FROM worker_files AS files WHERE task_key = tasks.task_key) AS files FROM worker_tasks AS tasks`,
  );
}

const malicious = { classification: 3, result: 'Win32.Trojan.Example', factor: 5 };

test('a fuller report adds to a thinner one, in either order', async () => {
  const tasks = await inEitherOrder((id) => [
    report(id, null, { processed: null }),
    report(id, null),
    report(id, [reportedFile(0, undefined, { size: 10 })], { custom_data: 'only here' }),
    report(id, [reportedFile(0, undefined, { file_path: '/a', file_type: 'ZIP' }), reportedFile(1, malicious)], {
      file_link: 'and here',
    }),
  ]);
  const files = [
    { verdict: 'known', size: 10, file_path: '/a' },
    { verdict: 'malicious', threat_name: malicious.result },
  ];
  const task = {
    status: 'processed',
    verdict: 'malicious',
    threat_name: malicious.result,
    file_count: 2,
    custom_data: 'only here',
    file_link: 'and here',
    files,
  };
  expect(tasks).toMatchObject([task, task]);
});

test('of two versions of a task the newer wins, in either order', async () => {
  const tasks = await inEitherOrder((id) => [
    report(id, [reportedFile(0, malicious)]),
    report(id, [reportedFile(0)], { processed: 1_767_229_999 }),
  ]);
  const task = { verdict: 'known', threat_name: null, files: [{ verdict: 'known', threat_name: null, factor: null }] };
  expect(tasks).toMatchObject([task, task]);
});
