import { z } from 'zod';
import type { Cloud } from '../../api/cloud/cloud.js';
import { fetchListing, type ListingType } from '../../api/cloud/listings.js';
import { licenceLimitsPath } from '../../api/cloud/management.js';
import { sum } from '../../core/collections.js';
import type { Json } from '../../core/json.js';
import { rawPage } from '../../records/page.js';
import { compare, versions } from '../changes.js';
import type { Step } from '../source.js';

const listingCursor = z.object({ versions });

type Answers = Awaited<ReturnType<typeof fetchListing<ListingType>>>;

/** Fetches the pages of each list in a listing (limits have one list per licence). `complete` says that no list is missing. */
async function fetchLists(
  cloud: Cloud,
  type: ListingType,
  signal: AbortSignal,
): Promise<{ lists: Answers[]; complete: boolean }> {
  if (type !== 'limits') return { lists: [await fetchListing(cloud, type, { signal })], complete: true };
  const licences = await fetchListing(cloud, 'licences', { signal });
  const lists: Answers[] = [];
  for (const { value } of licences.flatMap(({ document }) => [...document.entries.values()])) {
    if (value) lists.push(await fetchListing(cloud, type, { path: licenceLimitsPath(value), signal }));
  }
  return { lists, complete: isComplete(licences) };
}

/**
 * Whether an entry that is absent from `pages` is really gone. It may not be if the list changed while it was paged, which can
 * skip an entry, or if an entry is invalid and so cannot be identified.
 */
function isComplete(pages: Answers): boolean {
  const entries = new Map(pages.flatMap(({ document }) => [...document.entries]));
  return (
    [...entries.values()].every(({ value }) => value) &&
    pages.every(({ document }) => (document.total_records ?? entries.size) === entries.size) &&
    sum(pages.map(({ document }) => document.entries.size)) === entries.size
  );
}

/** Reads one listing of the account, and publishes the entries that have appeared, changed or gone. */
export async function* pollListing(cloud: Cloud, type: ListingType, saved: Json, signal: AbortSignal): AsyncGenerator<Step> {
  const known = listingCursor.safeParse(saved).data?.versions ?? [];
  const { lists, complete } = await fetchLists(cloud, type, signal);
  const answers = lists.flat();
  const present = new Map(answers.flatMap(({ document }) => [...document.entries]));
  const gone =
    complete && lists.every(isComplete)
      ? known.filter(({ key }) => !present.has(key)).map(({ key }) => [key, null] as const)
      : [];
  const { changed, before, after } = compare(known, new Map<string, unknown>([...gone, ...present]), Date.now());

  const context = { account: cloud.account, type };
  const pages = answers.flatMap(({ request, document: { entries }, ...payload }) => {
    const changedInPage = changed.filter(([key]) => entries.has(key) && entries.get(key) === present.get(key));
    return changedInPage.length > 0 ? rawPage('account_listing', { ...context, request, changed: changedInPage }, payload) : [];
  });
  const removed = changed.filter(([key]) => !present.has(key) && !key.startsWith('invalid/'));
  if (removed.length > 0) pages.push(rawPage('account_removals', { ...context, changed: removed }, Buffer.alloc(0)));
  if (pages.length > 0) yield { pages: [], cursor: { versions: before } };
  yield { pages, cursor: { versions: after }, position: cloud.now() };
}
