// Finds the subjects that an export may hold. The caller reads their indicators, and filters those.
import type { Sql } from '../../backends/database/database.js';
import type { ExportFilter } from '../../config/export-filter.js';
import { chunks } from '../../core/collections.js';
import { isoTime } from '../../core/time.js';
import { LAST_SEEN } from '../../intel/sightings.js';
import { sinceOf } from './filter.js';

const PAGE = 2000;
const BAD = "verdict IN ('malicious', 'suspicious')";

/** One statement looks at about this many rows, however few of them match, so that its time does not grow with the table. */
export const SCAN_ROWS = 50_000;

interface Scan {
  table: string;
  /** An indexed column. All the rows of one key have the same `subject`. */
  key: string;
  subject: string;
  /** Rules out whole tables of a view, at no cost for each row. */
  part?: string;
  /** The candidates' condition. Its `parameters` start at $3. */
  where: string;
  parameters?: unknown[];
}

/** Pages through candidate subjects by keyset pagination, one stretch of the index at a time. The caller filters them further. */
async function* pageSubjects(sql: Sql, scan: Scan): AsyncGenerator<string[]> {
  const { table, key, subject, part = 'true', where, parameters = [] } = scan;
  const from = `FROM threatweir.${table} WHERE ${part} AND ${key} > $1`;
  for (let after = ''; ;) {
    const [end] = await sql.query<{ key: string }>(`SELECT ${key} AS key ${from} ORDER BY 1 OFFSET ${SCAN_ROWS} LIMIT 1`, [
      after,
    ]);
    for (let more = true; more;) {
      const rows = await sql.query<{ key: string; subject: string }>(
        `SELECT ${key} AS key, ${subject} AS subject ${from} AND ($2::text IS NULL OR ${key} <= $2) AND ${where} ORDER BY 1 LIMIT ${PAGE}`,
        [after, end?.key ?? null, ...parameters],
      );
      // An empty stretch is reported too, which lets the caller stop a long search.
      if (rows.length > 0 || end) yield rows.map((row) => row.subject);
      after = rows.at(-1)?.key ?? after;
      more = rows.length === PAGE;
    }
    if (!end) return;
    after = end.key;
  }
}

/** Walks through every subject that was ever called bad. */
async function* walk(sql: Sql, filter: ExportFilter, families: string[], seenSince: string): AsyncGenerator<string[]> {
  if (filter.type !== 'url') {
    // The family and the time may come from different sightings of a file, so only one of them can narrow the search.
    const [narrowing, value] =
      families.length > 0
        ? ["(lower(family) = ANY ($3) OR lower(origin) = ANY ($3) OR tags ?| ARRAY['cve', 'cves'])", families]
        : [`${LAST_SEEN} >= $3`, seenSince];
    const by = (hash: string, part: string, condition = 'true'): AsyncGenerator<string[]> =>
      pageSubjects(sql, {
        table: 'file_sightings',
        key: hash,
        subject: hash,
        part,
        where: `${BAD} AND ${narrowing} AND ${condition}`,
        parameters: [value],
      });
    yield* by('sha1', filter.include_private ? 'true' : "source <> 'workers'");
    if (filter.include_private)
      for (const hash of ['sha256', 'md5']) yield* by(hash, "source = 'workers'", `coalesce(sha1, sha256, md5) = ${hash}`);
  }
  if (!filter.type || filter.type === 'url')
    yield* pageSubjects(sql, { table: 'url_reports', key: 'url_digest', subject: 'url', where: BAD });
}

/** If more sightings than this are recent, their subjects are not held in memory, and all subjects are walked through instead. */
const MAX_RECENT = 250_000;

/**
 * Each is served by an index, and gives at least the subjects whose `last_seen` is $1 or later. A URL's report without a time of
 * its own takes that of its reputations, which is at most an hour after we saw it.
 */
const RECENT = {
  file: [
    'SELECT sha1 FROM threatweir.detections WHERE record_on >= $1',
    'SELECT sha1 FROM threatweir.detections WHERE last_seen_on >= $1 AND last_seen_on > record_on AND record_on < $1',
    'SELECT sha1 FROM threatweir.url_file_snapshots WHERE greatest(last_seen, last_download) >= $1',
    "SELECT sha1 FROM threatweir.url_file_snapshots WHERE greatest(last_seen, last_download) IS NULL AND observed_at >= $1::timestamptz - interval '1 hour'",
  ],
  private: [
    'SELECT coalesce(sha1, sha256, md5) FROM threatweir.worker_file_snapshots WHERE coalesce(processed, submitted) >= $1',
  ],
  url: [
    `SELECT url FROM threatweir.url_reports
     WHERE coalesce(greatest(last_seen, last_analysis), observed_at) >= $1::timestamptz - interval '1 hour'`,
    'SELECT url FROM threatweir.url_analyses WHERE analysis_time >= $1',
  ],
};

async function recentSubjects(sql: Sql, { type, include_private }: ExportFilter, since: string): Promise<string[] | undefined> {
  const files = type === 'url' ? [] : [...RECENT.file, ...(include_private ? RECENT.private : [])];
  const subjects = new Set<string>();
  for (const statement of [...files, ...(!type || type === 'url' ? RECENT.url : [])]) {
    const rows = await sql.query<{ subject: string | null }>(
      `SELECT * FROM (${statement} LIMIT ${MAX_RECENT}) AS recent (subject)`,
      [since],
    );
    if (rows.length === MAX_RECENT) return undefined;
    for (const { subject } of rows) if (subject) subjects.add(subject);
  }
  return [...subjects].sort();
}

/** `now` is a Unix second, and `activeFor` is how many seconds ago an indicator may last have been called bad. */
export async function* candidates(sql: Sql, filter: ExportFilter, now: number, activeFor: number): AsyncGenerator<string[]> {
  const since = sinceOf(filter, now);
  const activeSince = isoTime(filter.include_inactive ? 0 : Math.max(0, now - activeFor));
  const recent = since ? await recentSubjects(sql, filter, since) : undefined;
  yield* recent ? chunks(recent, PAGE) : walk(sql, filter, filter.family?.map((name) => name.toLowerCase()) ?? [], activeSince);
}
