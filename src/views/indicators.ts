// The one rule that turns a subject's sightings into its verdict and its other facts. Postgres and `lake query` run the same text.
import { EMPTY_FILE } from '../core/hashes.js';
import type { Kind } from '../records/kind.js';
import { SUBJECT_TYPES, type SubjectType } from '../records/sighting.js';
import { VERDICTS } from '../records/verdict.js';
import {
  IN_DUCKDB,
  IS_BAD,
  SEPARATOR,
  severityOf,
  sightingsOfType,
  sightingsView,
  SPELLINGS,
  urlDigest,
  withStanding,
  type IndicatorSql,
} from './sightings.js';

/** The fields of the type `threatweir.facts`, in their order. */
export const FACTS = [
  ...(['verdict', 'sha256', 'md5', 'size', 'sources', 'families', 'actors', 'cves', 'threat_names'] as const),
  ...(['first_seen', 'last_seen', 'listed_at', 'updated_at', 'was_bad'] as const),
];

/** The sightings that make their subject an indicator. The many harmless files that only a Worker has seen have none. */
export const MAKES_INDICATOR = `role = 'verdict' AND (verdict ${IS_BAD} OR NOT is_private)`;

const isAllowed = (sql: IndicatorSql, value: string): string =>
  `WHEN EXISTS (SELECT 1 FROM ${sql.relation('allow_list')} WHERE value = ${value}) THEN ${value}`;

/** A source may give the empty file's hash in place of one that it lacks. */
const ownHash = (name: 'sha256' | 'md5'): string =>
  `CASE WHEN ${name} <> '${EMPTY_FILE[name]}' OR subject = '${EMPTY_FILE.sha1}' THEN ${name} END`;

interface TypeSql {
  /** The WHEN clauses that give the allow-list's value for a sighting's subject. */
  allowance: (sql: IndicatorSql) => string[];
  /** For Postgres, a query of the subjects that also go by one of the texts in an array. */
  alsoKnownAs: (values: string) => string;
}

const TYPES: Record<SubjectType, TypeSql> = {
  file: {
    allowance: (sql) => ['subject', ownHash('sha256'), ownHash('md5')].map((hash) => isAllowed(sql, hash)),
    alsoKnownAs: (values) =>
      Object.entries({ sha256: 64, md5: 32 })
        .map(([name, length]) => {
          const hashes = `ARRAY(SELECT hash FROM unnest(${values}) AS hash WHERE length(hash) = ${length})`;
          return `SELECT subject FROM ${sightingsView('file')} WHERE ${name} = ANY (${hashes})`;
        })
        .join(' UNION '),
  },
  url: {
    allowance: (sql) => [isAllowed(sql, 'subject'), `WHEN true THEN ${sql.allowedSpelling('subject')}`],
    alsoKnownAs: (values) =>
      `SELECT other.url FROM ${SPELLINGS} WHERE own.url_digest = ANY (ARRAY(SELECT ${urlDigest('url')} FROM unnest(${values}) AS url))`,
  },
};

/** For Postgres, an array of the indicators that the texts in the array `values` stand for. */
export function indicatorsAmong(type: SubjectType, values: string): string {
  return `ARRAY(SELECT DISTINCT subject FROM ${sightingsView(type)}
    WHERE subject = ANY (${values} || ARRAY(${TYPES[type].alsoKnownAs(values)})) AND ${MAKES_INDICATOR})`;
}

const isCve = (name: string): string => `upper(${name}) SIMILAR TO 'CVE-[0-9]{4}-[0-9]+'`;
const isName = (name: string): string => `${name} <> ''`;

/**
 * A row for each subject of `sightings`, with its facts. The verdict is the worst of the reporters' latest verdicts, or `known` if
 * the subject is allowed. A bad subject is active for some time after `listed_at`.
 * Private sightings count only where `withPrivate` holds, though a hash that only they have still allows the file.
 * `sources` is null if no sighting counts.
 */
export function assessment(sql: IndicatorSql, type: SubjectType, sightings: string, withPrivate: string): string {
  const joined = (column: string, filter: string): string => `string_agg(${column}, ${SEPARATOR}) FILTER (WHERE ${filter})`;
  return `SELECT subject AS value, verdict, sha256, md5, size, ${sql.distinct('sources', isName)} AS sources,
  ${sql.distinct('names', (name) => `${isName(name)} AND NOT ${isCve(name)}`)} AS families,
  ${sql.distinct('actors', isName)} AS actors, ${sql.distinct('cves', isCve)} AS cves,
  ${sql.distinct('threat_names', isName)} AS threat_names, first_seen, last_seen,
  CASE WHEN verdict ${IS_BAD} THEN listed_at END AS listed_at, updated_at, was_bad, allowed, has_private, is_indicator
FROM (
  SELECT subject, max(allowed) AS allowed,
    CASE WHEN max(allowed) IS NOT NULL THEN 'known'
      ELSE (ARRAY['${VERDICTS.join("', '")}'])[1 + coalesce(max(${severityOf('verdict')}) FILTER (WHERE counts AND is_current), 0)]
    END AS verdict,
    max(${ownHash('sha256')}) FILTER (WHERE counts) AS sha256, max(${ownHash('md5')}) FILTER (WHERE counts) AS md5,
    max(size) FILTER (WHERE counts) AS size, ${joined('source', 'counts')} AS sources,
    ${joined('names', 'accuses')} AS names, ${joined('actors', 'accuses')} AS actors,
    upper(${joined(`CASE WHEN cves IS NULL THEN names ELSE names || ${SEPARATOR} || cves END`, 'accuses')}) AS cves,
    ${joined('threat_name', 'accuses')} AS threat_names,
    min(seen_from) FILTER (WHERE counts) AS first_seen, max(seen_to) FILTER (WHERE counts) AS last_seen,
    max(seen_to) FILTER (WHERE counts AND (accuses OR role = 'activity')) AS listed_at,
    max(observed_at) FILTER (WHERE counts) AS updated_at, bool_or(counts AND verdict ${IS_BAD}) AS was_bad,
    bool_or(is_private) AS has_private, bool_or(${MAKES_INDICATOR}) AS is_indicator
  FROM (
    SELECT *, (${withPrivate} OR NOT is_private) AND role <> 'names' AS counts,
      (${withPrivate} OR NOT is_private) AND is_current AND verdict ${IS_BAD} AS accuses,
      CASE WHEN subject IN ('${Object.values(EMPTY_FILE).join("', '")}') THEN subject
        WHEN NOT EXISTS (SELECT 1 FROM ${sql.relation('allow_decisions')}) THEN NULL
        ${TYPES[type].allowance(sql).join('\n        ')} END AS allowed
    FROM ${withStanding(sightings)} AS standing
  ) AS weighed GROUP BY subject
) AS summed`;
}

export const LAST_DAY = '9999-12-31T00:00:00Z';

/** `activeFor` is in seconds. */
export const activeUntil = (listedAt: string, activeFor: string): string =>
  `CASE WHEN ${listedAt} IS NOT NULL THEN least(${listedAt} + ${activeFor} * INTERVAL '1' SECOND, CAST('${LAST_DAY}' AS timestamptz)) END`;

/** The public view's rows, from rows that have a `type`, a `value` and the facts. */
export function indicatorsView(sql: IndicatorSql, rows: string, activeFor: string): string {
  const lists = ['families', 'sources', 'actors', 'cves', 'threat_names'].map((name) => `${sql.toJson(name)} AS ${name}`);
  return `SELECT type, value, verdict, ${activeUntil('listed_at', activeFor)} AS active_until, first_seen, last_seen, ${lists.join(', ')},
  CASE WHEN type = 'file' AND length(value) = 40 THEN value END AS sha1, sha256, md5, size
FROM (${rows}) AS indicator WHERE sources IS NOT NULL`;
}

/** The rows of `indicatorsView` that the rule makes of some sightings. */
export const assessedRows = (sql: IndicatorSql, type: SubjectType, sightings: string): string =>
  `SELECT CAST('${type}' AS text) AS type, value, ${FACTS.join(', ')} FROM (${assessment(sql, type, sightings, 'true')}) AS assessed WHERE is_indicator`;

/** The view `indicators` for DuckDB, which works it out from the lake's events. */
export function lakeIndicators(kinds: Kind[], activeFor: number): string {
  const rows = SUBJECT_TYPES.map((type) =>
    assessedRows(IN_DUCKDB, type, `(${sightingsOfType(IN_DUCKDB, kinds, type).join('\nUNION ALL ')})`),
  );
  return indicatorsView(IN_DUCKDB, rows.join('\nUNION ALL '), `CAST(${activeFor} AS double)`);
}
