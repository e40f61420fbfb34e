// Lists what an operator says, from arguments or from a file. It is archived, and is in force as soon as it is recorded.
import type { Sql } from '../../backends/database/database.js';
import { chunks, groupBy } from '../../core/collections.js';
import { domainsAround } from '../../core/domain.js';
import { Failure } from '../../core/failure.js';
import { isEmptyFileHash } from '../../core/hashes.js';
import type { TimeSpec } from '../../core/time.js';
import { quoted, readValue, SEVERAL_VALUES } from '../../core/value.js';
import { readAllowEntries } from '../../intel/allow-entries.js';
import { findCovering } from '../../intel/covering.js';
import { findIndicators, type IndicatorOptions } from '../../intel/find.js';
import type { Services } from '../../pipeline/services.js';
import type { Tlp } from '../../records/marking.js';
import { recordDecisions } from '../../records/recorder.js';
import { leftOutPages } from '../../sources/feeds/left-out.js';
import { checkSourceName, compareListings, type Difference, type Lister } from '../../sources/feeds/listings.js';
import { heldMarkings, Markings, tightened } from '../../sources/feeds/markings.js';
import { namesOf, readListed, whyRefused, type Listed, type Reading } from '../../sources/feeds/statement.js';
import { dropOlderVersions, withRevocations } from './versions.js';

/** Without a recorder nothing is written, as in a dry run. */
export type ListingServices = Pick<Services, 'config' | 'backends'> & Partial<Pick<Services, 'recorder'>>;

/** What holds for each value, unless the file says otherwise. */
export interface AddOptions {
  source: string;
  author: string;
  verdict: Lister['verdict'];
  family?: string[];
  /** A time, or a length of time from now. */
  expires?: TimeSpec;
  tlp?: Tlp;
  private?: boolean;
  reason?: string;
}

export interface Added extends Pick<Difference, 'counts' | 'taken' | 'refused'> {
  /** Those of the values that are on the allow-list, and so are not active. */
  allowed: Set<string>;
}

/** The source of these pages in the archive, and of their dead letters. */
export const LISTINGS = 'listings';

const CHECKED_AT_ONCE = 10_000;

export const isFeed = ({ config }: ListingServices, source: string): boolean =>
  config.feeds.some(({ name }) => name.toLowerCase() === source.toLowerCase());

export const seeingAll = ({ config }: ListingServices): IndicatorOptions => ({
  active_for: config.intel.active_for,
  private: true,
});

/** The subjects that an argument stands for. Throws if there are none. */
export function subjectsOf(given: string): Listed[] {
  const subjects = readListed(given);
  if (subjects.length > 0) return subjects;
  const [value, digits] = [readValue(given), /^[\da-f]{16,}$/i.exec(given.trim())?.[0].length];
  const remedies = [
    value?.maybeSeveral && SEVERAL_VALUES,
    digits && `A hash has 32, 40 or 64 hex digits, and this has ${digits}.`,
    /[,;]|\S\s+\S/.test(given) && SEVERAL_VALUES,
    value && 'A domain must end in a top-level domain that exists.',
  ];
  throw new Failure('usage', `${quoted(given)} is not a hash, URL, domain, address or range, so nothing was changed`, {
    remedy: remedies.find((remedy): remedy is string => !!remedy),
  });
}

export const valuesByType = (subjects: Listed[]): Record<string, string[]> =>
  Object.fromEntries([...groupBy(subjects, ({ type }) => type)].map(([type, some]) => [type, some.map(({ value }) => value)]));

/** The values under which the allow-list may have a subject, apart from those that only the database knows. */
const allowableAs = (subject: Listed): string[] => (subject.type === 'domain' ? domainsAround(subject.value) : namesOf(subject));

async function allowedAmong(sql: Sql, all: Listed[], options: IndicatorOptions): Promise<Set<string>> {
  const allowed = new Set<string>();
  const rows = await sql.query<{ type: string }>('SELECT DISTINCT type FROM threatweir.allow_list');
  const types = new Set(rows.map(({ type }) => (/^(?:md5|sha)/.test(type) ? 'file' : type)));
  const possible = all.filter(({ type, value }) => types.has(type) || isEmptyFileHash(value));
  for (const some of chunks(possible, CHECKED_AT_ONCE)) {
    const entries = new Set((await readAllowEntries(sql, new Set(some.flatMap(allowableAs)))).map(({ value }) => value));
    for (const subject of some) if (allowableAs(subject).some((name) => entries.has(name))) allowed.add(subject.value);
    const { ip = [], file, url } = valuesByType(some);
    for (const [address, covering] of await findCovering(sql, ip, options)) if (covering.allowed) allowed.add(address);
    for (const [value, { allowedAs }] of await findIndicators(sql, { file, url }, options)) if (allowedAs) allowed.add(value);
  }
  return allowed;
}

async function list(services: ListingServices, reading: Reading, options: AddOptions, end: Lister['end']): Promise<Added> {
  const { source, author, verdict, family: families = [], tlp, private: isPrivate = false, reason } = options;
  const { recorder, backends } = services;
  if (isFeed(services, checkSourceName(source)))
    throw new Failure('usage', `The source ${quoted(source)} is a feed in the config, which would withdraw what you add`, {
      remedy: 'Choose another name.',
    });
  const lister: Lister = { source, author, verdict, families, tlp, isPrivate, reason, end, action: 'add', isRelayed: false };
  await dropOlderVersions(backends.database, source, reading);
  if (!tlp) {
    const held = await heldMarkings(backends.database, source);
    for (const statements of held.isEmpty ? [] : reading.entries.values())
      for (const statement of statements) Object.assign(statement, held.of(statement, statement));
  }
  // A STIX indicator replaces its earlier version. A plain list only adds.
  const how = { replaces: !reading.entries.has(''), keepsHashes: true };
  const { counts, taken, refused, additions, removals } = await compareListings(backends.database, lister, reading, how);
  if (recorder) {
    const given = new Markings();
    for (const statement of taken) given.add(statement, statement, lister);
    const others = given.isEmpty ? [] : tightened(backends.database, source, (held) => given.of(held));
    const revocations = withRevocations(removals, reading, { source, author, is_private: isPrivate || tlp === 'RED' });
    for (const pages of [additions, revocations, others])
      for await (const rows of pages) await recordDecisions(recorder, LISTINGS, rows);
    const pages = await leftOutPages(backends.database, source, refused, LISTINGS);
    if (pages.length > 0) await recorder.record({ source: LISTINGS, stream: source, pages });
  }
  return { counts, refused, taken, allowed: await allowedAmong(backends.database, taken, seeingAll(services)) };
}

/** Lists all the values, or none. */
export function addIndicators(services: ListingServices, given: string[], options: AddOptions): Promise<Added> {
  const statements = given.flatMap((one) => {
    const subjects = subjectsOf(one);
    const [reason] = subjects.flatMap((subject) => whyRefused(subject) ?? []);
    if (!reason) return subjects;
    throw new Failure('refused', `${quoted(one)} cannot be an indicator, so nothing was added. ${reason}`, {
      remedy:
        subjects[0]?.type === 'url'
          ? 'Give the URL as a browser would ask for it.'
          : 'Listing it would block far more than a threat.',
    });
  });
  const { expires } = options;
  const end = expires && ('at' in expires ? expires : { at: Date.now() / 1000 + expires.ago });
  return list(services, { entries: new Map([['', statements]]), unusable: [] }, options, end);
}

/** Lists what can be listed. An expiry such as `30d` is renewed only once half of it has passed, so that a second import writes nothing. */
export function importIndicators(services: ListingServices, reading: Reading, options: AddOptions): Promise<Added> {
  const { expires } = options;
  return list(services, reading, options, expires && ('at' in expires ? expires : { after: expires.ago, renews: true }));
}
