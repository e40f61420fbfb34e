import type { Sql } from '../../backends/database/database.js';
import { Failure } from '../../core/failure.js';
import { quoted } from '../../core/value.js';
import { whyRestoring } from '../../pipeline/deployment/replays.js';
import type { Finding } from '../../records/finding.js';
import { NO_FACTS, uuidOf, type Indicator } from '../indicator.js';
import { subjectOf } from '../subjects/index.js';

export const FINDING_COLUMNS: (keyof ListedFinding)[] = [
  'cursor',
  'found_at',
  'verdict',
  'families',
  'sha1',
  'sha256',
  'md5',
  'file_name',
  'file_path',
  'worker',
  'task_id',
  'task_key',
  'submitted',
  'worker_verdict',
  'custom_data',
  'evidence',
  'event_id',
];

export type ListedFinding = Omit<Finding, 'cursor' | 'found_at' | 'submitted' | 'families' | 'file_key'> & {
  cursor: number;
  found_at: Date;
  submitted: Date;
  families: string[];
  event_id: string;
};

export const MAX_FINDINGS_LISTED = 100_000;

export function parseCursor(text: string): number {
  if (/^\d{1,16}$/.test(text) && Number.isSafeInteger(Number(text))) return Number(text);
  throw new Failure('usage', `${quoted(text)} is not a cursor`, {
    remedy: 'Give the last cursor that you got, or 0 to start from the beginning.',
  });
}

/** The findings after a cursor, oldest first. One is listed only once all before it can be. */
export async function listFindings(sql: Sql, after: number, limit: number): Promise<ListedFinding[]> {
  if (await whyRestoring(sql))
    throw new Failure('unavailable', 'The database is being restored from the archive, so findings may be missing', {
      remedy: 'Try again once `threatweir run` or `threatweir replay` has done that.',
    });
  return sql.query(
    `SELECT ${FINDING_COLUMNS.join(', ')} FROM threatweir.worker_findings
     WHERE cursor > $1 AND cursor < (SELECT coalesce(min(cursor), ${Number.MAX_SAFE_INTEGER}) FROM threatweir.finding_outbox)
     ORDER BY cursor LIMIT $2`,
    [after, limit],
  );
}

export function findingsAt(sql: Sql, cursors: number[]): Promise<ListedFinding[]> {
  return sql.query(
    `SELECT ${FINDING_COLUMNS.join(', ')} FROM threatweir.worker_findings WHERE cursor = ANY ($1) ORDER BY cursor`,
    [cursors],
  );
}

export async function countFindings(sql: Sql): Promise<number> {
  return (await sql.query<{ count: number }>('SELECT count(*) FROM threatweir.worker_findings'))[0]?.count ?? 0;
}

/** A finding as an indicator of its own, which was seen when the finding was made. */
export function indicatorOfFinding({ event_id, verdict, sha1, sha256, md5, families, found_at }: ListedFinding): Indicator {
  const subject = subjectOf('file', sha1 ?? sha256 ?? md5 ?? '', { sha256, md5, size: null });
  const seen = found_at.toISOString();
  const id = uuidOf(`finding ${event_id}`);
  return { ...NO_FACTS, id, subject, verdict, families, first_seen: seen, last_seen: seen, updated_at: seen };
}
