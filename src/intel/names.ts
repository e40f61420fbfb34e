// Which names are held: those of families, CVEs, actors, threats and tags. Letter case never matters.
import { distance } from 'fastest-levenshtein';
import { queryInChunks } from '../backends/database/by-index.js';
import type { Sql } from '../backends/database/database.js';
import type { ExportFilter } from '../config/export-filter.js';
import { Failure } from '../core/failure.js';
import { quoted } from '../core/value.js';
import { inAnyScope } from '../pipeline/polling/checkpoints.js';
import type { SubjectType } from '../records/sighting.js';
import type { Verdict } from '../records/verdict.js';
import { isFor, MAX_NAME_LENGTH, NAME_LISTS, type NameKind } from '../views/pivots.js';
import { assess } from './find.js';
import { isCve } from './indicator.js';
import { readQueue } from './store/writer.js';

/** How many names one filter may have. */
const MAX_FILTER_NAMES = 1000;

/** How many held names are compared with a mistyped one. */
const MAX_COMPARED = 100_000;

/** The indicators that share a name, a type, a verdict and their sources. */
export interface NameList {
  /** The text that was asked for. */
  word: string;
  /** As its sources spell it. */
  name: string;
  kind: NameKind;
  type: SubjectType;
  verdict: Verdict;
  sources: string;
  /** It is 0 once they have all lost the name. */
  count: number;
  first_seen: Date | null;
}

/** Whether Postgres can be asked about this text. */
const isText = (word: string): boolean => /^[^\p{Cc}\p{Cs}]+$/u.test(word);

export function readNameLists(sql: Sql, words: string[], withPrivate: boolean): Promise<NameList[]> {
  const select = `SELECT word, name, kind, type, verdict, sources, count, first_seen FROM unnest($1::text[]) AS word,
    LATERAL (SELECT * FROM threatweir.name_lists WHERE key = threatweir.fold(word) COLLATE "C" AND ${isFor(withPrivate)} OFFSET 0) AS lists`;
  return queryInChunks(
    sql,
    select,
    words.filter((word) => isText(word) && word.length <= 2 * MAX_NAME_LENGTH),
  );
}

/** The families and CVEs that `family_feed` polls, by their names in lower case, and whether each has had an entry. */
export async function subscriptions(sql: Sql): Promise<Map<string, boolean>> {
  const select = `SELECT threatweir.fold(stream) AS name, bool_or(records > 0) AS has_entries FROM threatweir.streams WHERE ${inAnyScope('family_feed')} GROUP BY 1`;
  return new Map((await sql.query<{ name: string; has_entries: boolean }>(select)).map((row) => [row.name, row.has_entries]));
}

/** A name that is at most two typing errors away: a stored one of these kinds, or one of the `others`. */
export async function similarName(
  sql: Sql,
  word: string,
  kinds: NameKind[],
  withPrivate: boolean,
  others: Iterable<string> = [],
): Promise<string | undefined> {
  if (!isText(word) || isCve(word) || word.length < 4) return undefined;
  // Few typing errors are in the first letter, and that lets an index serve.
  const near = `SELECT min(name) AS name FROM threatweir.name_lists
    WHERE key >= $1 AND key < $1 || chr(1114111) AND kind = ANY ($2) AND count > 0 AND ${isFor(withPrivate)} GROUP BY key LIMIT ${MAX_COMPARED}`;
  const stored = await sql.query<{ name: string }>(near, [[...word.toLowerCase()][0], kinds]);
  const edits = (name: string): number => distance(word.toLowerCase(), name.toLowerCase());
  return [...stored.map(({ name }) => name), ...others].filter((name) => edits(name) <= 2).sort((a, b) => edits(a) - edits(b))[0];
}

/** Throws unless an indicator has had each of the `words` as one of these kinds of name. It may still wait for the store's writer. */
async function requireKnown(sql: Sql, noun: string, words: string[], kinds: NameKind[], withPrivate: boolean): Promise<void> {
  const unknown = new Map(words.map((word) => [word.toLowerCase(), word]));
  const queued = new Set<string>();
  async function isAllStored(): Promise<boolean> {
    for (const { word, kind } of await readNameLists(sql, [...unknown.values()], withPrivate))
      if (kinds.includes(kind)) unknown.delete(word.toLowerCase());
    return unknown.size === 0;
  }
  if (await isAllStored()) return;
  for await (const { type, values } of readQueue(sql)) {
    for (const indicator of await assess(sql, type, values, { active_for: 0, private: withPrivate }))
      for (const name of kinds.flatMap((kind) => indicator[NAME_LISTS[kind]] ?? [])) {
        queued.add(name);
        unknown.delete(name.toLowerCase());
      }
    if (unknown.size === 0) return;
  }
  // The writer may have taken some from its queue meanwhile.
  if (await isAllStored()) return;
  const [name = ''] = unknown.values();
  const similar = await similarName(sql, name, kinds, withPrivate, queued);
  throw new Failure('usage', `No ${noun} called ${quoted(name)} is known`, {
    remedy: similar
      ? `Did you mean ${similar}?`
      : 'Check its spelling. What only your Workers found counts only if it is included.',
  });
}

/**
 * Refuses a filter with a name that is not known, since its empty result would read as "no threats". Without
 * `include_private`, a name that only a Worker has reported is treated like any other that is not known.
 */
export async function checkNames(sql: Sql, { family = [], actor = [], include_private = false }: ExportFilter): Promise<void> {
  if (Math.max(family.length, actor.length) > MAX_FILTER_NAMES)
    throw new Failure('usage', `A filter takes at most ${MAX_FILTER_NAMES} families, and as many actors`);
  const polled = family.length > 0 ? await subscriptions(sql) : undefined;
  const unpolled = family.filter((name) => !polled?.get(name.toLowerCase()));
  await requireKnown(sql, 'family or CVE', unpolled, ['family', 'cve'], include_private);
  await requireKnown(sql, 'actor', actor, ['actor'], include_private);
}
