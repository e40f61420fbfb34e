// Turns what a feed or an operator says into the rows of `listings` that differ from what Postgres holds.
import { setImmediate } from 'node:timers/promises';
import type { Database } from '../../backends/database/database.js';
import { chunks } from '../../core/collections.js';
import { Failure } from '../../core/failure.js';
import { isAhead, isoOf, isoTime } from '../../core/time.js';
import { normaliseUrl } from '../../core/url.js';
import { storedText } from '../../core/value.js';
import { strictest, type Tlp } from '../../records/marking.js';
import { isListed, readHeld, readStanding, type Held, type ListingRow } from './held.js';
import { namesOf, whyNotAllowed, whyRefused, type Listed, type Reading, type Statement, type Unusable } from './statement.js';

export type { ListingRow };

/** Who lists, and what holds for a statement that does not say otherwise. */
export interface Lister {
  source: string;
  action: 'add' | 'allow';
  verdict: 'malicious' | 'suspicious';
  families: string[];
  /** A statement's own marking counts only if it is stricter. */
  tlp?: Tlp;
  isPrivate: boolean;
  isRelayed: boolean;
  author?: string;
  reason?: string;
  /**
   * Without an end, a listing is in force until it is removed. `at` is a Unix second. `after` is the seconds from the statement's
   * `last_seen`, or else from its listing. With `renews` they count from its listing, which is repeated once half of them have passed.
   */
  end?: { at: number } | { after: number; renews?: boolean };
}

export interface Difference {
  /** `removed` counts only what was still in force. */
  counts: { new: number; changed: number; unchanged: number; removed: number };
  /** One statement for each entry and value that is not refused. */
  taken: Statement[];
  /** The statements that would block or silence far too much. */
  refused: Unusable[];
  /** The rows to record, in chunks that each make one page of type `listings`. They are made as they are read, and only once. */
  additions: Iterable<ListingRow[]>;
  removals: Iterable<ListingRow[]>;
}

const BUILT_IN_SOURCES = ['workers', 'family_feed', 'url_reports', 'url_files', 'url_notifications'];

/** Why a feed or an operator cannot list under this name. It is undefined for a name that may be used. */
export function whyNoSourceName(name: string): string | undefined {
  if (BUILT_IN_SOURCES.includes(name.toLowerCase())) return 'is the name of a built-in source';
  if (/^[a-z\d][\w.-]{0,63}$/i.test(name)) return undefined;
  return 'must be at most 64 letters, digits, dots, dashes and underscores, and begin with a letter or a digit';
}

export function checkSourceName(name: string): string {
  const reason = whyNoSourceName(name);
  if (!reason) return name;
  throw new Failure('usage', `The source ${JSON.stringify(name.slice(0, 100))} ${reason}`, {
    remedy: 'Choose another, such as advisory-2027-01.',
  });
}

const MAX_NAMES = 100;
const MAX_NAME_LENGTH = 200;
const MAX_REASON_LENGTH = 1000;
const PAGE_BYTES = 2_000_000;
const ROW_BYTES = 400;
const STATEMENTS_IN_A_TURN = 20_000;

const inPages = (rows: Iterable<ListingRow>): Iterable<ListingRow[]> =>
  chunks(rows, PAGE_BYTES, ({ value, reason }) => ROW_BYTES + value.length + (reason?.length ?? 0));

/** Text as Postgres gives it back. Any other form would be a difference at every comparison. */
const storable = (text: string, length: number): string => storedText(text.slice(0, length));

const storableNames = (names: string[]): string[] =>
  names.length === 0 ? names : [...new Set(names.map((name) => storable(name, MAX_NAME_LENGTH)))].sort().slice(0, MAX_NAMES);

function extreme(pick: (a: number, b: number) => number, a?: number, b?: number): number | undefined {
  return a === undefined || b === undefined ? (a ?? b) : pick(a, b);
}

/** Joins two statements of one value. The result does not depend on their order, so a list that is sorted anew has not changed. */
function merge(a: Statement, b: Statement, { verdict }: Lister): Statement {
  const first = (key: 'sha256' | 'md5' | 'reason'): string | undefined => [a[key], b[key]].sort()[0];
  return {
    ...{ type: a.type, value: a.value, sha256: first('sha256'), md5: first('md5'), reason: first('reason') },
    verdict: [a.verdict ?? verdict, b.verdict ?? verdict].includes('malicious') ? 'malicious' : 'suspicious',
    families: storableNames([...(a.families ?? []), ...(b.families ?? [])]),
    actors: storableNames([...(a.actors ?? []), ...(b.actors ?? [])]),
    tlp: strictest(a.tlp, b.tlp),
    line: a.line,
    first_seen: extreme(Math.min, a.first_seen, b.first_seen),
    last_seen: extreme(Math.max, a.last_seen, b.last_seen),
    expires_at: a.expires_at === undefined || b.expires_at === undefined ? undefined : Math.max(a.expires_at, b.expires_at),
  };
}

function endMs({ expires_at, last_seen }: Statement, { end }: Lister, listedMs: number): number | null {
  if (expires_at !== undefined) return Math.round(expires_at * 1000);
  if (!end) return null;
  if ('at' in end) return Math.round(end.at * 1000);
  const isFromListing = end.renews || last_seen === undefined || isAhead(last_seen, listedMs / 1000);
  return Math.round((isFromListing ? listedMs : last_seen * 1000) + end.after * 1000);
}

const COMPARED = ['action', 'sha256', 'md5', 'verdict', 'tlp', 'is_private', 'is_relayed', 'reason'] as const;

/** The columns that make a listing differ from the last, apart from its end. */
function factsOf(statement: Statement, lister: Lister): Pick<ListingRow, (typeof COMPARED)[number] | 'families' | 'actors'> {
  const { type, value, sha256, md5, families, actors = [] } = statement;
  const ownHash = (digits: number): string | null => (type === 'file' && value.length === digits ? value : null);
  const tlp = strictest(statement.tlp, lister.tlp) ?? null;
  const reason = statement.reason ?? lister.reason;
  return {
    action: lister.action,
    sha256: sha256 ?? ownHash(64),
    md5: md5 ?? ownHash(32),
    verdict: lister.action === 'add' ? (statement.verdict ?? lister.verdict) : null,
    families: storableNames(families?.length ? families : lister.families),
    actors: storableNames(actors),
    tlp,
    is_private: lister.isPrivate || !!statement.isPrivate || tlp === 'RED',
    is_relayed: lister.isRelayed,
    reason: reason ? storable(reason, MAX_REASON_LENGTH) : null,
  };
}

function isUnchanged(statement: Statement, lister: Lister, held: Held, nowMs: number): boolean {
  const { end } = lister;
  const renews = statement.expires_at === undefined && end && 'after' in end && end.renews;
  if (renews && nowMs - held.listedMs >= (end.after * 1000) / 2) return false;
  const facts = factsOf(statement, lister);
  return (
    COMPARED.every((column) => facts[column] === held[column]) &&
    JSON.stringify([facts.families, facts.actors]) === JSON.stringify([held.families, held.actors]) &&
    endMs(statement, lister, held.listedMs) === held.expiresMs
  );
}

function addition(statement: Statement, lister: Lister, entry: string, listedMs: number): ListingRow {
  const { type, value, first_seen, last_seen } = statement;
  return {
    source: lister.source,
    entry,
    type,
    value,
    host: type === 'url' ? normaliseUrl(value).host : null,
    ...factsOf(statement, lister),
    first_seen: first_seen === undefined ? null : isoTime(first_seen),
    last_seen: last_seen === undefined ? null : isoTime(last_seen),
    listed_at: isoTime(listedMs / 1000),
    expires_at: isoOf(endMs(statement, lister, listedMs)),
    author: lister.author ?? null,
  };
}

type Remover = Pick<Lister, 'source' | 'author' | 'reason'>;

/** A row is dated after the one that it replaces, even if that was made on a host whose clock is ahead. */
const after = (held: Held, nowMs: number): number => Math.max(nowMs, held.listedMs + 1);

function* removalsOf(gone: Held[], { source, author, reason }: Remover, nowMs: number): Generator<ListingRow> {
  for (const held of gone) {
    const { entry, type, value, sha256, md5, host, tlp, is_private, is_relayed } = held;
    yield {
      ...{ source, entry, type, value, sha256, md5, host, tlp, is_private, is_relayed },
      action: held.action === 'allow' ? 'disallow' : 'remove',
      ...{ verdict: null, families: [], actors: [], first_seen: null, last_seen: null, expires_at: null },
      ...{ listed_at: isoTime(after(held, nowMs) / 1000), author: author ?? null, reason: reason ?? null },
    };
  }
}

const isInForce = (held: Held, nowMs: number): boolean => isListed(held) && (held.expiresMs ?? Infinity) > nowMs;

function keepHashes(statement: Statement, { sha256, md5 }: Held): void {
  statement.sha256 ??= sha256 ?? undefined;
  statement.md5 ??= md5 ?? undefined;
}

/** The statements that may be listed, by entry and value. A long list is taken in turns, so that leases are renewed meanwhile. */
async function accepted({ entries }: Reading, lister: Lister, refused: Unusable[]): Promise<Map<string, Map<string, Statement>>> {
  const byEntry = new Map<string, Map<string, Statement>>();
  for (const [entry, statements] of entries) {
    const byValue = new Map<string, Statement>();
    for (const [index, statement] of statements.entries()) {
      if (index % STATEMENTS_IN_A_TURN === STATEMENTS_IN_A_TURN - 1) await setImmediate();
      const reason = lister.action === 'add' ? whyRefused(statement) : whyNotAllowed(statement, true);
      const same = byValue.get(statement.value);
      if (reason) refused.push({ text: statement.value, reason, line: statement.line });
      else byValue.set(statement.value, same ? merge(same, statement, lister) : statement);
    }
    byEntry.set(entry, byValue);
  }
  return byEntry;
}

/**
 * Compares a reading with what its source has listed. With `replaces`, each of its entries withdraws what it no longer has. The same
 * `nowMs` gives the same event ids, so a comparison can be repeated after a crash. With `keepsHashes`, a file that is listed again
 * keeps its other hashes.
 */
export async function compareListings(
  database: Database,
  lister: Lister,
  reading: Reading,
  { replaces, keepsHashes, nowMs = Date.now() }: { replaces: boolean; keepsHashes?: boolean; nowMs?: number },
): Promise<Difference> {
  const refused: Unusable[] = [];
  const wanted = await accepted(reading, lister, refused);
  const taken = [...wanted.values()].flatMap((byValue) => [...byValue.values()]);
  const counts = { new: 0, changed: 0, unchanged: 0, removed: 0 };
  const [gone, later] = [[] as Held[], new Map<Statement, number>()];
  const ownActions = lister.action === 'add' ? ['add', 'remove'] : ['allow', 'disallow'];
  for await (const part of readHeld(database, lister.source, wanted.keys())) {
    for (const held of part) {
      const byValue = ownActions.includes(held.action) ? wanted.get(held.entry) : undefined;
      const statement = byValue?.get(held.value);
      if (statement && keepsHashes && isListed(held)) keepHashes(statement, held);
      if (!statement) {
        if (replaces && isInForce(held, nowMs)) gone.push(held);
      } else if (isUnchanged(statement, lister, held, nowMs)) {
        counts.unchanged++;
        byValue?.delete(held.value);
      } else {
        if (isListed(held)) counts.changed++;
        if (held.listedMs >= nowMs) later.set(statement, after(held, nowMs));
      }
    }
  }
  for (const { size } of wanted.values()) counts.new += size;
  counts.new -= counts.changed;
  counts.removed = gone.length;
  function* additions(): Generator<ListingRow> {
    for (const [entry, byValue] of wanted)
      for (const statement of byValue.values()) yield addition(statement, lister, entry, later.get(statement) ?? nowMs);
  }
  return { counts, taken, refused, additions: inPages(additions()), removals: inPages(removalsOf(gone, lister, nowMs)) };
}

/**
 * The rows that withdraw these subjects, or all, from every entry of a source. A file goes by any of its hashes. `missing` has the
 * subjects of which the source has no listing.
 */
export async function removeListings(
  database: Database,
  remover: Remover,
  subjects: Listed[] | 'all',
  nowMs = Date.now(),
): Promise<{ removed: number; missing: Listed[]; removals: Iterable<ListingRow[]> }> {
  const given = subjects === 'all' ? [] : subjects;
  const [named, found, gone] = [new Set(given.map(({ value }) => value)), new Set<string>(), [] as Held[]];
  for await (const part of readStanding(database, remover.source)) {
    for (const held of part) {
      const names = namesOf(held).filter((name) => named.has(name));
      for (const name of names) found.add(name);
      if (subjects === 'all' || names.length > 0) gone.push(held);
    }
  }
  const missing = given.filter(({ value }) => !found.has(value));
  return { removed: gone.length, missing, removals: inPages(removalsOf(gone, remover, nowMs)) };
}
