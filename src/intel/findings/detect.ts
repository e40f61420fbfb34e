// Works out which files a Worker let pass before we knew that they were bad.
import type { Database, Sql } from '../../backends/database/database.js';
import { groupBy } from '../../core/collections.js';
import { hashTypeOf } from '../../core/hashes.js';
import type { Finding } from '../../records/finding.js';
import { isBad } from '../../records/verdict.js';
import { workerFiles } from '../../records/worker-task.js';
import { POSTGRES } from '../../views/dialects.js';
import { underMainNames } from '../../views/task-names.js';
import { findIndicators } from '../find.js';
import { subjectOf, type Indicator } from '../indicator.js';
import { byIndex, queryInChunks } from '../sightings.js';

export type Unnumbered = Omit<Finding, 'cursor' | 'found_at'>;

export const FINDINGS_AT_ONCE = 500;

const BAD = "IN ('malicious', 'suspicious')";

/** A file without a SHA-1 is known by its other hashes. */
const isSameFile = (one: string, other: string): string =>
  `(${one}.sha1 = ${other}.sha1 OR ((${one}.sha1 IS NULL OR ${other}.sha1 IS NULL) AND (${one}.sha256 = ${other}.sha256 OR ${one}.md5 = ${other}.md5)))`;

/** A condition on `row`, which names a file of a task: that no finding of it is stored or waiting, under any of the task's keys. */
export function isNewFinding(row: string): string {
  const main = `coalesce((SELECT task_key FROM threatweir.task_aliases WHERE alias_key = ${row}.task_key), ${row}.task_key)`;
  const keys = `ARRAY(SELECT alias_key FROM threatweir.task_aliases WHERE task_key = ${main}) || ${main}`;
  const isNotIn = (table: string): string =>
    `NOT EXISTS (SELECT FROM threatweir.${table} WHERE task_key = ANY (${keys}) AND file_key = ${row}.file_key OFFSET 0)`;
  return `${isNotIn('findings')} AND ${isNotIn('finding_outbox')}`;
}

/** The hashes that these rows of the queue stand for. A SHA-1 that no Worker can have seen is dropped here, as nearly all of a feed's are. */
async function queuedHashes(sql: Sql, ids: number[]): Promise<string[]> {
  const files = 'threatweir.worker_file_snapshots';
  const rows = await sql.query<{ hash: string | null }>(
    `WITH queued AS MATERIALIZED (SELECT unnest(subjects) COLLATE "C" AS subject FROM threatweir.finding_queue WHERE id = ANY ($1))
     SELECT subject AS hash FROM queued WHERE length(subject) <> 40 OR EXISTS (SELECT FROM ${files} WHERE sha1 IS NULL AND coalesce(sha256, md5) IS NOT NULL)
     UNION SELECT subject FROM queued WHERE EXISTS (SELECT FROM ${files} WHERE sha1 = subject)
     UNION SELECT coalesce(sha1, sha256, md5) FROM queued JOIN ${files} ON task_key = subject WHERE subject LIKE '%/%'`,
    [ids],
  );
  return rows.flatMap(({ hash }) => (hash && hashTypeOf(hash) ? hash : []));
}

/** The files among `hashes` that are bad now, are not allowed, and were let pass at some time. */
async function suspects(sql: Sql, hashes: string[], active_for: number): Promise<Indicator[]> {
  const found: { hash: string }[][] = [];
  for (const [type, values] of groupBy(hashes, hashTypeOf)) {
    const statement = `SELECT DISTINCT ${type} AS hash FROM threatweir.file_sightings AS bad WHERE ${type} = ANY ($1) AND verdict ${BAD}
      AND EXISTS (SELECT FROM threatweir.worker_file_snapshots AS file WHERE ${isSameFile('file', 'bad')} AND file.verdict NOT ${BAD} OFFSET 0)`;
    found.push(await queryInChunks(sql, statement, values));
  }
  const indicators = await findIndicators(
    sql,
    found.flat().map(({ hash }) => hash),
    { active_for, private: true },
  );
  return [...new Set(indicators.values())].filter(({ verdict }) => isBad(verdict));
}

/**
 * `news` is when a file was first called bad by a source that has not taken that back: by the source's clock, and by ours.
 * `first` is a task's first analysis of the file. A task's time has whole seconds, so within its second the order of our fetches decides.
 * A file counts only once the snapshot of its task is stored, since that has the host name which tells two Workers apart.
 */
const PASSED_BEFORE = `
  SELECT bad.subject, file.task_key, file.worker, file.task_id, file.submitted, task.custom_data, file.file_key, file.file_name,
    file.file_path, coalesce(file.sha1, bad.sha1) AS sha1, coalesce(file.sha256, bad.sha256) AS sha256,
    coalesce(file.md5, bad.md5) AS md5, passed.verdict AS worker_verdict
  FROM (
    SELECT first.*, bad.subject, row_number() OVER (ORDER BY news.learned_at, first.submitted, first.task_key, first.file_key) AS place
    FROM bad, LATERAL (
      SELECT min(said_at) AS said_at, min(observed_at) AS learned_at FROM (
        SELECT *, max(said_at) FILTER (WHERE verdict NOT ${BAD})
          OVER (PARTITION BY source, CASE WHEN source <> 'url_files' THEN origin END) AS cleared_at
        FROM threatweir.file_sightings AS said WHERE ${isSameFile('said', 'bad')}) AS said
      WHERE verdict ${BAD} AND coalesce(said_at >= cleared_at, true)
    ) AS news, LATERAL (
      SELECT DISTINCT ON (task_key, file_key) task_key, file_key, submitted, observed_at, verdict
      FROM ${underMainNames(POSTGRES, workerFiles)} AS file WHERE ${isSameFile('file', 'bad')}
        AND EXISTS (SELECT FROM threatweir.worker_task_snapshots WHERE task_key = file.stored_key AND status = 'processed')
      ORDER BY task_key, file_key, classification IS NULL, processed NULLS LAST, verdict NOT ${BAD}, observed_at
    ) AS first
    WHERE first.verdict NOT ${BAD}
      AND (news.said_at > first.submitted OR news.learned_at > least(first.submitted + interval '1 second', first.observed_at))
      AND ${isNewFinding('first')}
    ORDER BY place LIMIT ${FINDINGS_AT_ONCE}
  ) AS passed JOIN bad USING (subject),
  LATERAL (SELECT * FROM threatweir.worker_files WHERE task_key = passed.task_key AND file_key = passed.file_key LIMIT 1) AS file,
  LATERAL (SELECT custom_data FROM threatweir.worker_tasks WHERE task_key = passed.task_key LIMIT 1) AS task
  ORDER BY passed.place`;

async function detect(sql: Sql, ids: number[], active_for: number): Promise<Unnumbered[]> {
  const bad = new Map((await suspects(sql, await queuedHashes(sql, ids), active_for)).map((one) => [subjectOf(one), one]));
  if (bad.size === 0) return [];
  const rows = await sql.query<Omit<Unnumbered, 'submitted'> & { subject: string; submitted: Date }>(
    `WITH bad AS (SELECT * FROM jsonb_to_recordset($1::text::jsonb) AS given (subject text, sha1 text, sha256 text, md5 text)) ${PASSED_BEFORE}`,
    [JSON.stringify([...bad].map(([subject, { sha1, sha256, md5 }]) => ({ subject, sha1, sha256, md5 })))],
  );
  return rows.flatMap(({ subject, submitted, ...row }) => {
    const indicator = bad.get(subject);
    if (!indicator) return [];
    const { verdict, families, cves } = indicator;
    const evidence = indicator.evidence.filter((one) => isBad(one.verdict) && !one.superseded);
    return { ...row, submitted: submitted.toISOString(), verdict, families: [...families, ...cves], evidence };
  });
}

/** The findings that these rows of the queue lead to, and that have not been made. There may be more if it returns `FINDINGS_AT_ONCE`. */
export function detectFindings(database: Database, ids: number[], active_for: number): Promise<Unnumbered[]> {
  return byIndex(database, (sql) => detect(sql, ids, active_for));
}
