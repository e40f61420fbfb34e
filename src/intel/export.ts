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

/**
 * Pages through candidate subjects by keyset pagination on an index. `select` must return the rows whose `key` is after $1, in
 * the order of `key`. The caller filters the candidates further.
 */
async function* pageSubjects(sql: Sql, select: string, parameters: unknown[]): AsyncGenerator<string[]> {
  for (let after = ''; ;) {
    const rows = await sql.query<{ key: string; subject: string }>(`${select} LIMIT ${PAGE}`, [after, ...parameters]);
    const last = rows.at(-1);
    if (!last) return;
    yield rows.map(({ subject }) => subject);
    after = last.key;
  }
}

async function* candidates(sql: Sql, filter: ExportFilter, families: string[], seenSince: string): AsyncGenerator<string[]> {
  if (filter.type !== 'url') {
    // The family and the time may come from different sightings of a file, so only one of them can narrow the search.
    const [narrowing, value] =
      families.length > 0
        ? ["(lower(family) = ANY ($2) OR lower(origin) = ANY ($2) OR tags ?| ARRAY['cve', 'cves'])", families]
        : ['coalesce(last_seen, to_timestamp(0)) >= $2', seenSince];
    const where = `${BAD} AND ${narrowing}${filter.include_private ? '' : " AND source <> 'workers'"}`;
    const by = (hash: string, condition: string): AsyncGenerator<string[]> =>
      pageSubjects(
        sql,
        `SELECT ${hash} AS key, ${hash} AS subject FROM threatweir.file_sightings WHERE ${hash} > $1 AND ${condition} ORDER BY 1`,
        [value],
      );
    yield* by('sha1', where);
    if (filter.include_private)
      for (const hash of ['sha256', 'md5'])
        yield* by(hash, `${where} AND source = 'workers' AND coalesce(sha1, sha256, md5) = ${hash}`);
  }
  if (!filter.type || filter.type === 'url')
    yield* pageSubjects(
      sql,
      `SELECT url_digest AS key, url AS subject FROM threatweir.url_reports WHERE url_digest > $1 AND ${BAD} ORDER BY 1`,
      [],
    );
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
