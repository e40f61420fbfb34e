// The filters of a TAXII request, and the `next` token that carries them to the following page.
import { z } from 'zod';
import { Failure } from '../core/failure.js';
import { readTime } from '../core/time.js';
import type { ObjectFilter } from '../outputs/taxii/collection.js';

const MAX_PAGE = 10_000;
const DEFAULT_PAGE = 1000;

/**
 * Parses a timestamp to Unix milliseconds. Dropping finer digits loses nothing, since objects are added at whole milliseconds.
 */
function msOf(text: string): number | undefined {
  // A plus sign that was not encoded arrives as a space.
  const seconds = /^\d{4}-/.test(text) ? readTime(text.replace(/(\.\d{3})\d+/, '$1').replace(/ (\d\d:\d\d)$/, '+$1')) : undefined;
  return seconds === undefined ? (/^(0001|1[0-9]{3})-/.test(text) ? 0 : undefined) : Math.round(seconds * 1000);
}

const TIMESTAMP = 'must be a timestamp such as 2026-01-31T12:00:00.000Z';
const once = z.string('must be given once');
const list = once.regex(/^[^\0]*$/).transform((text) => text.split(','));

/** Only the latest version of an object is kept, so it is its first and its last too. */
const versions = list
  .transform((all) => (all.some((one) => ['first', 'last', 'all'].includes(one)) ? undefined : all.map(msOf)))
  .pipe(z.array(z.number(`${TIMESTAMP}, first, last or all`)).optional());

const taxiiQuery = z.object({
  added_after: once.transform(msOf).pipe(z.number(TIMESTAMP)).default(0),
  limit: once.regex(/^[1-9]\d*$/, 'must be a positive whole number').optional(),
  next: once.optional(),
  'match[id]': list.optional(),
  'match[type]': list.optional(),
  'match[version]': versions.optional(),
  'match[spec_version]': list.optional(),
});

const names = z.array(z.string().regex(/^[^\0]*$/)).optional();
/** ISO 8601 has a year 0, which Postgres refuses. */
const version = z.iso.datetime().refine((text) => readTime(text) !== undefined);
const token = z.object({ after: z.int(), ids: names, types: names, versions: z.array(version).optional() });

/** Builds the `next` token. It holds the position and the filters, and no server state, so it stays valid across a restart. */
export const nextToken = (filter: ObjectFilter): string => Buffer.from(JSON.stringify(filter)).toString('base64url');

function readToken(next: string): ObjectFilter {
  try {
    return token.parse(JSON.parse(Buffer.from(next, 'base64url').toString()));
  } catch {
    throw new Failure('usage', 'next is not a token of this server', { remedy: 'Go on with added_after instead.' });
  }
}

export interface TaxiiQuery {
  filter: ObjectFilter;
  limit: number;
  /** Whether an earlier page has said that there is more. */
  isNext: boolean;
}

export function readTaxiiQuery(query: unknown): TaxiiQuery {
  const given = taxiiQuery.parse(query);
  const filter = {
    after: given.added_after,
    ids: given['match[id]'],
    types: given['match[spec_version]']?.includes('2.1') === false ? [] : given['match[type]'],
    versions: given['match[version]']?.map((ms) => new Date(ms).toISOString()),
  };
  const limit = Math.min(MAX_PAGE, Number(given.limit ?? DEFAULT_PAGE));
  return { filter: given.next ? readToken(given.next) : filter, limit, isNext: !!given.next };
}
