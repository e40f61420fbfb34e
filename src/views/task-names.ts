// The one rule that says when two names of a Worker hold the same task, and the ways of reading a table by that rule.
// A task's key begins with its Worker's name, and a callback may give another name than the config does.
import type { Kind } from '../records/kind.js';
import { workerFiles, workerTaskLabels, workerTasks } from '../records/worker-task.js';
import type { Dialect } from './dialects.js';

export const ALIASES = 'worker_task_aliases';

/** What may show that two keys are one task: the Worker's host name, and the hashes of the submitted file. */
const SIGNS = ['hostname', 'sha1', 'sha256'];

/** Which name a task goes by. The polled name is the configured one, and a host name is used only for want of another. */
const PREFERENCE = "CASE WHEN raw_ref LIKE 'raw/worker_tasks/%' THEN 1 WHEN worker = worker_hostname THEN 3 ELSE 2 END";

export const sameIdAndSecond = (one: string, other: string): string =>
  `${one}.submitted = ${other}.submitted AND ${one}.task_id = ${other}.task_id`;

/** One row for each task key. A key without a host name takes the one in its Worker's other reports of that day, from `hosts`. */
function signsOfKeys(sql: Dialect, hosts: string): string {
  const none = `CAST(NULL AS ${sql.types.text})`;
  const key = 'submitted, task_id, task_key, worker';
  const select = ({ table }: Kind, columns: string): string =>
    `SELECT ${key}, ${sql.day('stored')} AS task_day, ${columns}\n      FROM ${sql.relation(table)} AS stored`;
  return `SELECT ${key}, preference, sha1, sha256, coalesce(hostname, (
    SELECT ${sql.leastText('worker_hostname')} FROM ${hosts} AS same_day
    WHERE same_day.worker = merged.worker AND ${sql.day('same_day')} = merged.task_day)) AS hostname
  FROM (
    SELECT ${key}, task_day, min(preference) AS preference,
      ${SIGNS.map((sign) => `${sql.leastText(sign)} AS ${sign}`).join(', ')}
    FROM (
      ${select(workerTasks, `${PREFERENCE} AS preference,\n        worker_hostname AS hostname, ${none} AS sha1, ${none} AS sha256`)}
      UNION ALL ${select(workerFiles, `CAST(NULL AS int), ${none}, sha1, sha256`)} WHERE is_submitted
      UNION ALL ${select(workerTaskLabels, `CAST(NULL AS int), ${none}, ${none}, ${none}`)}
    ) AS signs
    GROUP BY ${key}, task_day
  ) AS merged`;
}

/**
 * The keys whose task goes by another key. Two Workers may give out one id in one second, so two keys match only if a sign is the
 * same and no sign differs. Each key follows the match of which most is known, and the keys that follow one match are one task.
 * Only a key with a snapshot of the task can be the task's own.
 */
export function taskAliases(sql: Dialect, hosts = sql.relation(workerTasks.table)): string {
  const keys = signsOfKeys(sql, hosts);
  const same = SIGNS.map((sign) => `own.${sign} = other.${sign}`);
  return `SELECT submitted, task_id, alias_key, task_key, worker FROM (
SELECT submitted, task_id, task_key AS alias_key, first_value(worker) OVER task AS worker,
  first_value(task_key) OVER task AS task_key, first_value(preference) OVER task AS best
FROM (
  SELECT own.submitted, own.task_id, own.worker, own.task_key, own.preference, other.task_key AS followed,
    row_number() OVER (PARTITION BY own.submitted, own.task_id, own.task_key
      ORDER BY ${SIGNS.map((sign) => `other.${sign} IS NULL`).join(', ')}, other.task_key) AS place
  FROM (${keys}) AS own
  JOIN (${keys}) AS other ON ${sameIdAndSecond('own', 'other')}
  WHERE (${same.join(' OR ')})
    AND ${same.map((is) => `coalesce(${is}, true)`).join(' AND ')}
) AS matched
WHERE place = 1
WINDOW task AS (PARTITION BY submitted, task_id, followed ORDER BY preference NULLS LAST, task_key)
) AS named
WHERE alias_key <> task_key AND best IS NOT NULL`;
}

/** Postgres keeps the view's rows in a table, which triggers bring up to date in the transaction that changes a task's rows. */
const aliasesOf = (sql: Dialect): string => sql.relation(sql.hasIndexes ? 'task_aliases' : ALIASES);

/** The kind's columns of the row `stored`. `rename` gives the expressions of the two that name its task. */
function renamedColumns(sql: Dialect, { fields }: Kind, rename: (column: string) => string): string {
  const column = (name: string): string =>
    name === 'task_key' || name === 'worker' ? `${rename(name)} AS ${name}` : `stored.${sql.quote(name)}`;
  return [...fields.map(({ name }) => name), 'ingested_at'].map(column).join(', ');
}

/** A table's rows, each with the `task_key` and `worker` that its task goes by. `stored_key` is the key that the row has in the table. */
export function underMainNames(sql: Dialect, kind: Kind): string {
  return `(SELECT ${renamedColumns(sql, kind, (name) => `coalesce(main.${name}, stored.${name})`)}, stored.task_key AS stored_key
    FROM ${sql.relation(kind.table)} AS stored LEFT JOIN ${aliasesOf(sql)} AS main ON main.alias_key = stored.task_key)`;
}

/** The same rows, in a form in which an index also serves a condition on `task_key`. */
export function searchableByKey(sql: Dialect, kind: Kind): string {
  if (!sql.hasIndexes) return underMainNames(sql, kind);
  const select = (from: string): string =>
    `SELECT ${renamedColumns(sql, kind, (name) => `${from}.${name}`)}\n    FROM ${sql.relation(kind.table)} AS stored`;
  return `(${select('stored')} WHERE NOT EXISTS (SELECT FROM ${aliasesOf(sql)} WHERE alias_key = stored.task_key)
    UNION ALL ${select('main')} JOIN ${aliasesOf(sql)} AS main ON main.alias_key = stored.task_key)`;
}
