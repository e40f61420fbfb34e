// One source may know a file by its MD5, another by its SHA-256 and a third by its SHA-1. A sighting that has several of those links
// them. A subject without a SHA-1 is *loose*, and its sightings count for its *owner*: the best hash that is linked to it.
import { EMPTY_FILE } from '../core/hashes.js';
import type { Kind } from '../records/kind.js';
import type { Sighting } from '../records/sighting.js';
import {
  IN_POSTGRES,
  selectSightings,
  SIGHTING_COLUMNS,
  sightingsView,
  storedSightings,
  type IndicatorSql,
} from './sightings.js';

export const IS_LOOSE = 'length(subject) <> 40';

/** A source may give the empty file's hash in place of one that it lacks. */
export const ownHash = (name: 'sha256' | 'md5'): string =>
  `CASE WHEN ${name} <> '${EMPTY_FILE[name]}' OR subject = '${EMPTY_FILE.sha1}' THEN ${name} END`;

/** A query of the hashes in some sightings. A link that only a private source has made is private. */
const linksIn = (sightings: string, withPrivate: string): string => `SELECT subject, sha256, md5 FROM ${sightings} AS sighting
  WHERE role = 'verdict' AND (${withPrivate} OR NOT is_private)`;

/**
 * A query of each of the `loose` subjects with its `owner`, which may be itself. Two files may share an MD5, so a subject may have several owners,
 * and an MD5 links no files whose SHA-256 differs.
 */
function owners(sql: IndicatorSql, loose: string, all: string, withPrivate: string): string {
  const links = `(${linksIn(all, withPrivate)}) AS link`;
  const having = (column: string, rows: string): string => `SELECT DISTINCT subject AS owner, ${ownHash('sha256')} AS sha256, md5
    FROM (${sql.having(links, column, `SELECT ${column} FROM ${rows}`)}) AS other`;
  return `WITH loose AS MATERIALIZED (${loose}), own AS MATERIALIZED (
    SELECT subject, max(${ownHash('sha256')}) AS sha256, max(${ownHash('md5')}) AS md5 FROM (
      SELECT subject, CASE length(subject) WHEN 64 THEN subject END AS sha256, CASE length(subject) WHEN 32 THEN subject END AS md5 FROM loose
      UNION ALL ${sql.having(links, 'subject', 'SELECT subject FROM loose WHERE length(subject) = 64')}) AS known GROUP BY subject
  ), by_md5 AS MATERIALIZED (
    SELECT subject, owner, coalesce(own.sha256, other.sha256) AS sha256 FROM own JOIN (${having('md5', 'own')}) AS other USING (md5)
    WHERE own.sha256 IS NULL OR (other.sha256 IS NULL AND length(owner) = 40)
  ), widened AS MATERIALIZED (SELECT subject, sha256 FROM own UNION SELECT subject, sha256 FROM by_md5)
  SELECT subject, owner FROM (
    SELECT *, rank() OVER (PARTITION BY subject ORDER BY length(owner) = 40 DESC, length(owner) DESC) AS place FROM (
      SELECT subject, subject AS owner FROM own UNION SELECT subject, owner FROM by_md5 UNION
      SELECT subject, owner FROM widened JOIN (${having('sha256', 'widened')}) AS other USING (sha256)) AS candidates
  ) AS ranked WHERE place = 1`;
}

const UNDER_OWNER = SIGHTING_COLUMNS.replace('subject', 'coalesce(owner, subject) AS subject');

/** All the sightings of files, each under its owner. */
export function underOwners(sql: IndicatorSql, sightings: string): string {
  const linked = owners(sql, `SELECT DISTINCT subject FROM said WHERE ${IS_LOOSE}`, 'said', 'true');
  return `(WITH said AS ${sightings} SELECT ${UNDER_OWNER} FROM said LEFT JOIN (${linked}) AS linked USING (subject))`;
}

// The rest is for Postgres, which starts from a few subjects and goes by its indexes.

export const LOOSE_VIEW = 'threatweir.loose_sightings';
export const ANY_LOOSE = "EXISTS (SELECT FROM threatweir.sighted WHERE what = 'loose')";

/** A declaration whose subject is the column `sha1` has no loose sightings. */
export const mayBeLoose = ({ type, subject }: Sighting): boolean => type === 'file' && subject !== 'sha1';

/** The SELECTs of `LOOSE_VIEW`. */
export function looseSightings(kinds: Kind[]): string[] {
  const declared = kinds.flatMap(({ table, sightings }) =>
    sightings(IN_POSTGRES).flatMap((sighting) =>
      mayBeLoose(sighting) ? selectSightings(sighting, IN_POSTGRES.relation(table)) : [],
    ),
  );
  const retired = storedSightings('file', 'threatweir.retired_sightings');
  return [...declared, `${retired} AND is_private`, `${retired} AND NOT is_private`].map(
    (select) => `SELECT * FROM (${select}) AS sighting WHERE ${IS_LOOSE}`,
  );
}

/** A file that many tasks have had tells its hashes in its first few sightings. */
const ENOUGH_PRIVATE = 50;

/** The loose subjects that have a hash in common with the files $1, with their owners. Private links count if $2 is true. */
export function linksAround(): string {
  const hashes = `SELECT DISTINCT hash FROM (
      SELECT sha256, md5 FROM ${sightingsView('file')} WHERE subject = ANY ($1) AND NOT is_private
      UNION ALL SELECT sha256, md5 FROM unnest($1) AS given (value), LATERAL (
        SELECT sha256, md5 FROM ${sightingsView('file')} WHERE subject = value AND is_private LIMIT ${ENOUGH_PRIVATE}) AS seen
    ) AS known, unnest(ARRAY[sha256, md5]) AS hash`;
  const sharing = (column: string, length: number): string =>
    IN_POSTGRES.having(
      `(SELECT subject, sha256, md5 FROM ${LOOSE_VIEW}) AS loose`,
      column,
      `SELECT hash FROM hashes WHERE length(hash) = ${length}`,
    );
  // A SHA-256 may bring an MD5 that the given file lacks.
  const loose = `WITH hashes AS MATERIALIZED (${hashes}), near AS MATERIALIZED (${sharing('sha256', 64)} UNION ${sharing('md5', 32)})
    SELECT subject FROM near UNION SELECT subject FROM ${LOOSE_VIEW} WHERE subject = ANY (ARRAY(SELECT md5 FROM near WHERE md5 <> subject))`;
  return `SELECT subject, owner, owner IN (SELECT unnest($1)) FROM (${owners(IN_POSTGRES, loose, sightingsView('file'), '$2')}) AS linked`;
}

/** The sightings that count for the files in the array `values`. If `mayBeLinked` is false, no links are looked for. */
export const sightingsOfFiles = (values: string, withPrivate: string, mayBeLinked: string): string =>
  `WITH links (loose, owner, is_asked) AS MATERIALIZED (SELECT * FROM threatweir.file_links(${values}, ${withPrivate}) WHERE ${mayBeLinked} AND subject <> owner)
  SELECT * FROM ${sightingsView('file')} WHERE subject = ANY (${values}) AND (NOT ${IS_LOOSE} OR subject NOT IN (SELECT loose FROM links))
  UNION ALL SELECT ${UNDER_OWNER} FROM links, LATERAL (SELECT * FROM ${LOOSE_VIEW} WHERE subject = loose OFFSET 0) AS sighting WHERE is_asked`;

/** A query of the files whose facts may change when those in the array `values` get or lose a sighting. */
export const linkedFiles = (values: string): string =>
  `SELECT unnest(ARRAY[subject, owner]) FROM unnest(ARRAY[true, false]) AS with_private, threatweir.file_links(${values}, with_private)`;
