// Reads what the sources have said of files and URLs. Every statement here must be served by an index.
import type { Database, Sql } from '../backends/database/database.js';
import { chunks, groupBy } from '../core/collections.js';
import { EMPTY_FILE, hashTypeOf, isEmptyFileHash } from '../core/hashes.js';
import type { JsonObject } from '../core/json.js';
import type { Verdict } from '../records/verdict.js';
import { viewOf, type PastEvent } from '../lake/history/past.js';

export const SOURCES = ['family_feed', 'url_reports', 'url_notifications', 'url_files', 'workers'] as const;

/** A summary of all the events in which one origin gave one subject the same verdict. */
export interface Sighting {
  /** A URL, or a file's SHA-1. Only a Worker's file may lack a SHA-1, and then another of its hashes is used. */
  subject: string;
  source: (typeof SOURCES)[number];
  /** The feed, the URL that served the file, the Worker, or the reason for a URL's verdict. */
  origin: string | null;
  verdict: Verdict;
  threat_name: string | null;
  first_seen: Date | null;
  last_seen: Date | null;
  /** Orders the verdicts of one source. Null if the source gave no verdict. */
  said_at: Date | null;
  observed_at: Date;
  count: number;
  reference: string;
  sha256?: string | null;
  md5?: string | null;
  size?: number | null;
  family?: string | null;
  tags?: JsonObject | null;
  /** Set if its events are only in the lake. */
  history?: boolean;
}

export interface ServedFile {
  url: string;
  sha1: string;
  sha256: string | null;
  verdict: Verdict;
  threat_name: string | null;
  family: string | null;
}

export interface AllowEntry {
  value: string;
  author: string;
  reason: string | null;
  expires_at: Date | null;
}

/** How many sightings from one source, or related files or URLs, are read for one subject. */
export const MAX_RELATED = 100;

/** With many more values in one statement, Postgres would scan the whole table instead of using the index. */
const VALUES_AT_ONCE = 2000;

/**
 * A transaction whose statements use an index wherever they can. A table that is filling fast has no statistics, or stale ones, and
 * Postgres may then read all of it for each value.
 */
export function byIndex<T>(database: Database, work: (sql: Sql) => Promise<T>): Promise<T> {
  return database.transaction((sql) => sql.script('SET LOCAL enable_seqscan = off').then(() => work(sql)));
}

export async function queryInChunks<Row>(
  sql: Sql,
  statement: string,
  values: Iterable<string>,
  ...more: unknown[]
): Promise<Row[]> {
  const parts: Row[][] = [];
  for (const part of chunks(values, VALUES_AT_ONCE)) parts.push(await sql.query<Row>(statement, [part, ...more]));
  return parts.flat();
}

/** The subjects that have each hash. */
export async function resolveHashes(sql: Sql, hashes: Iterable<string>): Promise<{ hash: string; subject: string }[]> {
  const found: { hash: string; subject: string }[][] = [];
  for (const [type, values] of groupBy(hashes, (hash) => (isEmptyFileHash(hash) ? 'empty' : hashTypeOf(hash)))) {
    if (type === 'empty') {
      found.push(values.map((hash) => ({ hash, subject: EMPTY_FILE.sha1 })));
      continue;
    }
    const statement = `SELECT DISTINCT ${type} AS hash, coalesce(sha1, sha256, md5) AS subject FROM threatweir.file_sightings WHERE ${type} = ANY ($1)`;
    found.push(await queryInChunks(sql, statement, values));
  }
  return found.flat();
}

interface SightingsQuery {
  view: 'file_sightings' | 'url_sightings';
  subject: string;
  where: string;
  groupColumns?: string;
  aggregates?: string;
}

/** A sighting's `last_seen`. A bad verdict for which the service gives no time at all counts from when we fetched it. */
export const LAST_SEEN = `coalesce(last_seen, first_seen, CASE WHEN verdict IN ('malicious', 'suspicious') THEN observed_at END)`;

/** Groups a view's rows into sightings, newest first for each subject and source. With `past`, the view has only those events. */
function readSightings(sql: Sql, query: SightingsQuery, subjects: Iterable<string>, past?: PastEvent[]): Promise<Sighting[]> {
  const { view, subject, where, groupColumns = '', aggregates = '' } = query;
  const { from = `threatweir.${view}`, parameter } = past ? viewOf(view, past) : {};
  const statement = `SELECT *${past ? ', true AS history' : ''} FROM (
    SELECT ${subject} AS subject, source, origin, verdict, threat_name${groupColumns}${aggregates},
      min(first_seen) AS first_seen, max(${LAST_SEEN}) AS last_seen, max(said_at) AS said_at, max(observed_at) AS observed_at,
      count(DISTINCT reference), threatweir.first_known(reference ORDER BY last_seen DESC NULLS LAST, reference DESC) AS reference,
      row_number() OVER (PARTITION BY ${subject}, source ORDER BY max(said_at) DESC NULLS LAST, max(reference)) AS place
    FROM ${from} WHERE ${where} GROUP BY ${subject}, source, origin, verdict, threat_name${groupColumns}
  ) AS summary WHERE place <= ${MAX_RELATED} ORDER BY subject, source, place`;
  return queryInChunks(sql, statement, subjects, ...(parameter ? [parameter] : []));
}

const FILE_SOURCES = { all: 'true', public: "source <> 'workers'", private: "source = 'workers'" };

export async function fileSightings(
  sql: Sql,
  subjects: Iterable<string>,
  sources: keyof typeof FILE_SOURCES,
  past?: PastEvent[],
): Promise<Sighting[]> {
  const found: Sighting[][] = [];
  for (const [type, values] of groupBy(subjects, hashTypeOf)) {
    const where = `${FILE_SOURCES[sources]} AND ${type} = ANY ($1)${type === 'sha1' ? '' : ` AND coalesce(sha1, sha256, md5) = ${type}`}`;
    const columns = { groupColumns: ', sha256, md5, family, tags', aggregates: ', max(size) AS size' };
    found.push(await readSightings(sql, { view: 'file_sightings', subject: `${type}`, where, ...columns }, values, past));
  }
  // A source may give the empty file's hash in place of one that it lacks.
  const own = (hash: string | null | undefined, subject: string): typeof hash =>
    hash && isEmptyFileHash(hash) && !isEmptyFileHash(subject) ? null : hash;
  return found.flat().map((sighting) => ({
    ...sighting,
    sha256: own(sighting.sha256, sighting.subject),
    md5: own(sighting.md5, sighting.subject),
  }));
}

export function urlSightings(sql: Sql, urls: Iterable<string>, past?: PastEvent[]): Promise<Sighting[]> {
  return readSightings(sql, { view: 'url_sightings', subject: 'url', where: 'url = ANY ($1)' }, urls, past);
}

/** Returns the files that these URLs served, worst verdict first. */
export function servedFiles(sql: Sql, urls: Iterable<string>): Promise<ServedFile[]> {
  const statement = `SELECT url, sha1, sha256, verdict, threat_name, malware_family AS family FROM (
    SELECT *, row_number() OVER (PARTITION BY url ORDER BY verdict <> 'malicious', verdict <> 'suspicious', sha1) AS place
    FROM threatweir.url_files WHERE url = ANY ($1)) AS files WHERE place <= ${MAX_RELATED} ORDER BY url, place`;
  return queryInChunks(sql, statement, urls);
}

/** The empty file is always allowed. A feed may list it by mistake, and every disk has one. */
export async function readAllowEntries(sql: Sql, values: Iterable<string>): Promise<AllowEntry[]> {
  const wanted = [...values];
  const reason = 'This is the hash of the empty file, which is on every computer. It matches nothing, and is never exported.';
  const builtIn = wanted.filter(isEmptyFileHash).map((value) => ({ value, author: 'threatweir', reason, expires_at: null }));
  const statement = 'SELECT value, author, reason, expires_at FROM threatweir.allow_list WHERE value = ANY ($1)';
  return [...(await queryInChunks<AllowEntry>(sql, statement, wanted)), ...builtIn];
}

/** Returns the URLs that are bad now and are on one of these hosts, newest first. With `served`, also those served from one of these addresses. */
export function badUrlsOn(sql: Sql, hosts: Iterable<string>, served: boolean): Promise<{ host: string; url: string }[]> {
  const wasServed = "jsonb_path_query_array(analyses, '$[*].serving_ip_address') ? btrim(wanted, '[]')";
  const statement = `SELECT wanted AS host, url FROM unnest($1::text[]) AS wanted, LATERAL (
    SELECT url FROM threatweir.urls WHERE verdict IN ('malicious', 'suspicious') AND (host = wanted OR ${served ? wasServed : 'false'})
    ORDER BY reported_at DESC, url LIMIT ${MAX_RELATED}) AS bad`;
  return queryInChunks(sql, statement, hosts);
}
