import { findings } from '../records/finding.js';
import { PROCESSED_RANK, workerFiles, workerTaskLabels, workerTasks } from '../records/worker-task.js';
import type { Dialect } from './dialects.js';
import { ALIASES, sameIdAndSecond, searchableByKey, taskAliases, underMainNames } from './task-names.js';
import { columnsOf, type Views } from './view.js';

const AGREES = 'verdict = best_verdict';

/** One row for each subject. `columns` are aggregates of its snapshots, which have a `rank` in the order `best`. */
function merged(from: string, subject: string, best: string, columns: string[], more = ''): string {
  return `SELECT ${subject},
  ${columns.join(',\n  ')}
FROM (
  SELECT *, row_number() OVER best AS rank, first_value(verdict) OVER best AS best_verdict
  FROM (
    SELECT *, ${PROCESSED_RANK} AS processed_rank${more}
    FROM ${from} AS snapshot
  ) AS believed
  WINDOW best AS (
    PARTITION BY ${subject}
    ORDER BY ${best}, observed_at DESC, event_id)
) AS ranked
GROUP BY ${subject}`;
}

/** Each of these columns, from the best snapshot that has it. */
function fromBest(sql: Dialect, names: string, filter?: string): string[] {
  return names.split(' ').map((name) => `${sql.first(name, { keys: ['rank'], filter })} AS ${name}`);
}

const lastProcessed = (sql: Dialect): string =>
  `${sql.first('processed', { keys: ['processed_rank'], descending: true })} AS processed`;

const FILE_DETAILS = 'file_index sha256 md5 file_name file_path file_type file_subtype size entropy factor rca_factor';
const MISSING_DETAILS = FILE_DETAILS.split(' ').map((name) => `CAST(${name} IS NULL AS int)`);

export const WORKER_VIEWS: Views = {
  [ALIASES]: (sql) => taskAliases(sql),

  /** A task at its fullest. No part of the ranking is the order of storing. */
  worker_tasks: (sql) =>
    merged(
      searchableByKey(sql, workerTasks),
      'task_key, worker, task_id, submitted',
      "status = 'processed' DESC, status = 'cancelled' DESC, processed_rank DESC NULLS LAST, file_count DESC, report_values DESC",
      [
        ...fromBest(sql, 'status'),
        lastProcessed(sql),
        ...fromBest(sql, 'verdict'),
        ...fromBest(sql, 'threat_name', AGREES),
        'max(file_count) AS file_count',
        'min(label) AS label',
        ...fromBest(sql, 'worker_hostname worker_ip worker_address direct_sender forwarded_for custom_data file_link'),
        ...fromBest(sql, 'deep_cloud_analysis extra event_id observed_at raw_ref'),
      ],
      `,\n      (SELECT ${sql.leastText('label')} FROM ${searchableByKey(sql, workerTaskLabels)} AS listed WHERE listed.task_key = snapshot.task_key) AS label`,
    ),

  /** The same for a file. What goes with a verdict comes only from the snapshots that agree with the best one's. */
  worker_files: (sql) =>
    merged(
      searchableByKey(sql, workerFiles),
      'task_key, worker, task_id, submitted, file_key, sha1',
      `classification IS NULL, processed_rank DESC NULLS LAST,\n      ${MISSING_DETAILS.join(' + ')}`,
      [
        lastProcessed(sql),
        ...fromBest(sql, 'is_submitted file_index parent_index sha256 md5'),
        `${sql.first('hashes', { keys: [`-${sql.printedLength('hashes')}`, 'rank'] })} AS hashes`,
        ...fromBest(sql, 'file_name file_path file_type file_subtype size entropy verdict classification'),
        ...fromBest(sql, 'threat_name factor rca_factor propagated', AGREES),
        ...fromBest(sql, 'event_id observed_at raw_ref'),
      ],
    ),

  /** One finding for each file of each task: the first that was made, under the name that its task goes by. */
  worker_findings: (sql) => `SELECT ${columnsOf(sql, findings)}
FROM ${underMainNames(sql, findings)} AS finding
WHERE NOT EXISTS (SELECT 1 FROM ${sql.relation('resolutions')} WHERE problem_id = finding.event_id)
  AND NOT EXISTS (
    SELECT 1 FROM ${underMainNames(sql, findings)} AS earlier
    WHERE ${sameIdAndSecond('earlier', 'finding')} AND earlier.file_key = finding.file_key
      AND earlier.worker = finding.worker AND earlier.${sql.quote('cursor')} < finding.${sql.quote('cursor')})`,

  /** An appliance's services each report a metric under their own `job`, most of them as zero. */
  worker_metric_totals: (sql) => `SELECT worker, sampled_at, name, labels, sum(value) AS value
FROM (SELECT worker, sampled_at, name, ${sql.without('labels', 'job')} AS labels, value FROM ${sql.relation('worker_metrics')}) AS samples
GROUP BY worker, sampled_at, name, labels`,
};
