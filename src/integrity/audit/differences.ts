// What differs from the archive, and was not mended, goes on record as a gap. Its subject is the raw object or the lake file.
import { chunks } from '../../core/collections.js';
import { isoTime } from '../../core/time.js';
import { auditedUntil } from '../../pipeline/deployment/audit-progress.js';
import { parseRawKey } from '../../pipeline/publishing/archive.js';
import type { Services } from '../../pipeline/services.js';
import { gapPage } from '../../records/page.js';

export const AUDIT_SOURCE = 'audit';
export const AUDIT_REASON = 'audit_difference';

const GAPS_IN_AN_OBJECT = 1000;

/** What is wrong, by the key of the raw object or lake file that it concerns. */
export type Differences = Map<string, string>;

export interface RecordedDifference {
  id: string;
  key: string;
  /** When the raw object was archived. It is null for a lake file. */
  from_time: Date | null;
  isOpen: boolean;
}

/** The deployment's differences that are open, or whose loss an operator has accepted. */
export async function recordedDifferences({ backends, deployment }: Services): Promise<RecordedDifference[]> {
  return backends.database.query(
    `SELECT gaps.event_id AS id, subject AS key, from_time, resolution IS NULL AS "isOpen"
     FROM threatweir.gaps LEFT JOIN threatweir.resolutions ON problem_id = gaps.event_id
     WHERE (source, stream, reason) = ($1, $2 || 'archive', $3) AND resolution IS DISTINCT FROM 'recovered'`,
    [AUDIT_SOURCE, await deployment.scope(), AUDIT_REASON],
  );
}

/** The Unix second before which both stores are known to match the archive: as far as it is audited, or to the first open difference. */
export async function verifiedUntil(services: Services): Promise<number> {
  const open = (await recordedDifferences(services)).filter(({ isOpen }) => isOpen);
  return open.reduce((until, { from_time }) => Math.min(until, Number(from_time) / 1000), await auditedUntil(services));
}

/** Records the differences that are not on record yet. */
export async function recordDifferences(services: Services, differences: Differences): Promise<void> {
  if (differences.size === 0) return;
  const known = new Set((await recordedDifferences(services)).map(({ key }) => key));
  const stream = `${await services.deployment.scope()}archive`;
  const pages = [...differences].flatMap(([subject, detail]) => {
    if (known.has(subject)) return [];
    const { time } = parseRawKey(subject);
    const range = { from_time: time ? isoTime(time) : null, to_time: new Date().toISOString() };
    return gapPage({ source: AUDIT_SOURCE, stream, reason: AUDIT_REASON, ...range, subject, detail });
  });
  for (const some of chunks(pages, GAPS_IN_AN_OBJECT))
    await services.recorder.record({ source: AUDIT_SOURCE, stream, pages: some });
}
