// Works out which files a Worker let pass before we knew that they were bad.
import type { Sql } from '../../backends/database/database.js';
import type { Finding } from '../../records/finding.js';
import { isBad } from '../../records/verdict.js';
import { workerFiles } from '../../records/worker-task.js';
import { POSTGRES } from '../../views/dialects.js';
import { IS_BAD, withStanding } from '../../views/sightings.js';
import { underMainNames } from '../../views/task-names.js';
import { readEvidence } from '../evidence.js';
import { assess, type Found } from '../find.js';
import { factsFor } from '../store/reader.js';
import { fieldsOf } from '../subjects/index.js';

export type Unnumbered = Omit<Finding, 'cursor' | 'found_at'>;

export const FINDINGS_AT_ONCE = 500;

/** A condition on a row whose SHA-1 is `sha1`: that it is the file of the row `bad`. A file without one is known by its other hashes. */
function isBadFile(row: string, sha1 = `${row}.sha1`, lacksSha1 = `${sha1} IS NULL`): string {
  return `(${sha1} = bad.sha1 OR ((${lacksSha1} OR bad.sha1 IS NULL) AND (${row}.sha256 = bad.sha256 OR ${row}.md5 = bad.md5)))`;
}

const isSightingOfBad = (row: string): string => isBadFile(row, `${row}.subject`, `length(${row}.subject) <> 40`);

/** The keys of the task that has the key `key`. */
function keysOfTask(key: string): string {
  const main = `coalesce((SELECT task_key FROM threatweir.task_aliases WHERE alias_key = ${key}), ${key})`;
  return `ARRAY(SELECT alias_key FROM threatweir.task_aliases WHERE task_key = ${main}) || ${main}`;
}

/** A condition on `row`, which names a file of a task: that no finding of it is stored or waiting, under any of the task's keys. */
export function isNewFinding(row: string): string {
  const isNotIn = (table: string): string =>
    `NOT EXISTS (SELECT FROM threatweir.${table} WHERE task_key = ANY (${keysOfTask(`${row}.task_key`)}) AND file_key = ${row}.file_key OFFSET 0)`;
  return `${isNotIn('findings')} AND ${isNotIn('finding_outbox')}`;
}

const PASSED = `FROM threatweir.file_sightings WHERE is_private AND verdict NOT ${IS_BAD}`;

/** Whether a Worker has ever let a file pass. Most files pass, so a sequential scan ends at once: do not forbid that. */
export async function mayHaveFindings(sql: Sql): Promise<boolean> {
  const passed = `SELECT FROM threatweir.worker_file_snapshots WHERE verdict NOT ${IS_BAD} UNION ALL
    (SELECT FROM threatweir.retired_sightings WHERE type = 'file' AND is_private AND verdict NOT ${IS_BAD} ORDER BY subject LIMIT 1) LIMIT 1`;
  return (await sql.query(passed)).length > 0;
}

/** The files that have changed between two of the store's numbers, are bad now, and may have been let pass. Nearly all of a feed's were not. */
export async function readSuspects(sql: Sql, after: number, upTo: number, active_for: number): Promise<Found[]> {
  const rows = await sql.query<{ value: string }>(
    `WITH hashes AS MATERIALIZED (
       SELECT value, hash FROM threatweir.indicator_store, unnest(ARRAY[value, (${factsFor(true)}).sha256, (${factsFor(true)}).md5]) AS hash
       WHERE seq > $1 AND seq <= $2 AND type = 'file' AND (${factsFor(true)}).verdict ${IS_BAD})
     SELECT DISTINCT value FROM hashes WHERE length(value) <> 40 OR hash IN (
       SELECT subject ${PASSED} AND subject = ANY (ARRAY(SELECT hash FROM hashes))
       UNION SELECT md5 ${PASSED} AND length(subject) = 64 AND md5 = ANY (ARRAY(SELECT hash FROM hashes WHERE length(hash) = 32)))`,
    [after, upTo],
  );
  const values = rows.map(({ value }) => value);
  return (await assess(sql, 'file', values, { active_for, private: true })).filter(({ verdict }) => isBad(verdict));
}

/**
 * Each suspect, with when it was first called bad by a reporter that has not taken that back: by the source's clock, and by ours.
 * Its parameter is that of `asParameter`.
 */
const WITH_BAD = `WITH bad AS MATERIALIZED (
  SELECT * FROM jsonb_to_recordset($1::text::jsonb) AS bad (subject text, sha1 text, sha256 text, md5 text), LATERAL (
    SELECT min(said_at) AS said_at, min(observed_at) AS learned_at
    FROM ${withStanding(`(SELECT * FROM threatweir.file_sightings AS said WHERE ${isSightingOfBad('said')} OFFSET 0)`)} AS standing
    WHERE is_unretracted) AS news)`;

const asParameter = (suspects: Found[]): string =>
  JSON.stringify(suspects.map(({ subject }) => ({ subject: subject.value, ...fieldsOf(subject) })));

/** A task's time has whole seconds, so within its second the order of our fetches decides. */
const isBeforeNews = (submitted: string, observed: string): string =>
  `(bad.said_at > ${submitted} OR bad.learned_at > least(${submitted} + interval '1 second', ${observed}))`;

/** The sighting of a Worker's analysis that retention has deleted. `reference` is its task's key. */
export type RetiredAnalysis = Record<'reference' | 'raw_ref' | 'event_id', string>;

/** The suspects' retired analyses in the next tasks after the key `after` that may be due a finding. */
export function retiredAnalyses(sql: Sql, suspects: Found[], after: string): Promise<RetiredAnalysis[]> {
  return sql.query(
    `${WITH_BAD} SELECT reference, raw_ref, event_id FROM bad, LATERAL (
       SELECT *, bool_or(verdict NOT ${IS_BAD} AND ${isBeforeNews('first_seen', 'observed_at')}) OVER (PARTITION BY reference) AS is_due
       FROM threatweir.retired_sightings AS retired WHERE type = 'file' AND is_private AND reference > $2 AND ${isSightingOfBad('retired')}) AS retired
     WHERE is_due AND NOT EXISTS (SELECT FROM threatweir.worker_file_snapshots WHERE event_id = retired.event_id OFFSET 0)
       AND NOT EXISTS (SELECT FROM threatweir.findings AS made WHERE task_key = ANY (${keysOfTask('reference')}) AND ${isBadFile('made')} OFFSET 0)
     ORDER BY reference FETCH FIRST ${FINDINGS_AT_ONCE} ROWS WITH TIES`,
    [asParameter(suspects), after],
  );
}

/**
 * `first` is a task's first analysis of the file. A file counts only once the snapshot of its task is stored, since that has the
 * host name which tells two Workers apart.
 */
const PASSED_BEFORE = `${WITH_BAD}
  SELECT bad.subject, file.task_key, file.worker, file.task_id, file.submitted, task.custom_data, file.file_key, file.file_name,
    file.file_path, coalesce(file.sha1, bad.sha1) AS sha1, coalesce(file.sha256, bad.sha256) AS sha256,
    coalesce(file.md5, bad.md5) AS md5, passed.verdict AS worker_verdict
  FROM (
    SELECT first.*, bad.subject, row_number() OVER (ORDER BY bad.learned_at, first.submitted, first.task_key, first.file_key) AS place
    FROM bad, LATERAL (
      SELECT DISTINCT ON (task_key, file_key) task_key, file_key, submitted, observed_at, verdict
      FROM ${underMainNames(POSTGRES, workerFiles)} AS file WHERE ${isBadFile('file')}
        AND EXISTS (SELECT FROM threatweir.worker_task_snapshots WHERE task_key = file.stored_key AND status = 'processed')
      ORDER BY task_key, file_key, classification IS NULL, processed NULLS LAST, verdict NOT ${IS_BAD}, observed_at
    ) AS first
    WHERE first.verdict NOT ${IS_BAD} AND ${isBeforeNews('first.submitted', 'first.observed_at')} AND ${isNewFinding('first')}
    ORDER BY place LIMIT ${FINDINGS_AT_ONCE}
  ) AS passed JOIN bad USING (subject),
  LATERAL (SELECT * FROM threatweir.worker_files WHERE task_key = passed.task_key AND file_key = passed.file_key LIMIT 1) AS file,
  LATERAL (SELECT custom_data FROM threatweir.worker_tasks WHERE task_key = passed.task_key LIMIT 1) AS task
  ORDER BY passed.place`;

/** The findings of these suspects that have not been made. There may be more if it returns `FINDINGS_AT_ONCE`. */
export async function detectFindings(sql: Sql, suspects: Found[]): Promise<Unnumbered[]> {
  const rows = await sql.query<Omit<Unnumbered, 'submitted'> & { subject: string; submitted: Date }>(PASSED_BEFORE, [
    asParameter(suspects),
  ]);
  const bad = new Map(suspects.map((one) => [one.subject.value, one]));
  const involved = rows.flatMap(({ subject }) => bad.get(subject) ?? []);
  const said = await readEvidence(sql, involved, true);
  return rows.map(({ subject, submitted, ...row }) => {
    const { verdict, families, cves } = bad.get(subject) as Found;
    const evidence = (said.get(subject) ?? []).filter((one) => isBad(one.verdict) && !one.superseded);
    return { ...row, submitted: submitted.toISOString(), verdict, families: [...families, ...cves], evidence };
  });
}
