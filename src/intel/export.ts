import type { Sql } from '../backends/database/database.js';
import type { IntelOptions } from '../config/intel.js';
import { Failure } from '../core/failure.js';
import { isoTime, resolveTime, type TimeSpec } from '../core/time.js';
import { isBad } from '../records/verdict.js';
import { readIndicators } from './find.js';
import { hashesOf, type ExportFormat, type ExportType } from './formats/format.js';
import { FORMATS, type FormatName } from './formats/index.js';
import { isActive, type Indicator } from './indicator.js';

export interface ExportFilter {
  /** Families or CVEs, in any case. */
  family?: string[];
  type?: ExportType;
  since?: TimeSpec;
  verdict?: 'malicious' | 'suspicious';
  include_inactive?: boolean;
  include_private?: boolean;
}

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

async function* candidates(sql: Sql, filter: ExportFilter, families: string[], seenSince: string): AsyncGenerator<string[]> {
  if (filter.type !== 'url') {
    // The family and the time may come from different sightings of a file, so only one of them can narrow the search.
    const [narrowing, value] =
      families.length > 0
        ? ["(lower(family) = ANY ($3) OR lower(origin) = ANY ($3) OR tags ?| ARRAY['cve', 'cves'])", families]
        : ['coalesce(last_seen, to_timestamp(0)) >= $3', seenSince];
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

async function* renderExport(
  sql: Sql,
  format: ExportFormat,
  filter: ExportFilter,
  { active_for, tlp }: IntelOptions,
): AsyncGenerator<string> {
  const now = Date.now() / 1000;
  const families = filter.family?.map((name) => name.toLowerCase()) ?? [];
  const since = filter.since ? isoTime(Math.max(0, resolveTime(filter.since, now))) : '';
  const isWanted = (indicator: Indicator): boolean =>
    isBad(indicator.verdict) &&
    indicator.verdict === (filter.verdict ?? indicator.verdict) &&
    (filter.include_inactive || isActive(indicator, now * 1000)) &&
    (indicator.last_seen ?? '') >= since &&
    (indicator.url !== null || hashesOf(indicator, filter.type).length > 0) &&
    (families.length === 0 || [...indicator.families, ...indicator.cves].some((name) => families.includes(name.toLowerCase())));

  const writer = format.open({ tlp, now: isoTime(now), type: filter.type });
  // The header is held back until the database has answered, so that an outage gives an error and not an empty list.
  let head = writer.head ?? '';
  for await (const subjects of candidates(
    sql,
    filter,
    families,
    isoTime(filter.include_inactive ? 0 : Math.max(0, now - active_for)),
  )) {
    const indicators = await readIndicators(sql, subjects, { active_for, private: !!filter.include_private });
    yield (
      head +
      [...indicators.values()]
        .filter(isWanted)
        .map((indicator) => writer.write(indicator))
        .join('')
    );
    head = '';
  }
  yield head + (writer.tail?.() ?? '');
}

/** Streams the text of an export. Throws at once if the format does not support the requested type. */
export function exportIndicators(
  sql: Sql,
  name: FormatName,
  filter: ExportFilter,
  options: IntelOptions,
): AsyncGenerator<string> {
  const format: ExportFormat = FORMATS[name];
  const type = filter.type ?? format.types?.[0];
  if (type && format.types && !format.types.includes(type))
    throw new Failure('usage', `${name} has no list of the type ${type}`, { remedy: `Choose from ${format.types.join(', ')}.` });
  return renderExport(sql, format, { ...filter, type }, options);
}
