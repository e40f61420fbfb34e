// Takes back what one source has listed.
import { Failure } from '../../core/failure.js';
import { quoted, readValue } from '../../core/value.js';
import { findIndicators } from '../../intel/find.js';
import { hashesOf } from '../../intel/subjects/file.js';
import { similarToGiven } from '../../intel/url-keys.js';
import type { Services } from '../../pipeline/services.js';
import { recordDecisions } from '../../records/recorder.js';
import { removeListings, type ListingRow } from '../../sources/feeds/listings.js';
import { readListed, type Listed } from '../../sources/feeds/statement.js';
import { isFeed, LISTINGS, seeingAll, subjectsOf, valuesByType } from './add.js';
import { describeSources } from './list.js';

type RemovingServices = Pick<Services, 'config' | 'backends' | 'recorder'>;

export interface RemoveOptions {
  source: string;
  author: string;
  reason?: string;
}

interface Named {
  given: string;
  /** Its other spellings and hashes too. */
  subjects: Listed[];
  /** The sources that have a verdict on it. */
  sources: string[];
}

/** A URL that was listed from a table may have spaces, and then reads as several values. */
function urlOrSubjectsOf(given: string): Listed[] {
  const value = readValue(given);
  return value?.type === 'url' && readListed(given).length <= 1
    ? value.forms.map((url) => ({ type: 'url', value: url }))
    : subjectsOf(given);
}

async function resolve(services: RemovingServices, values: string[]): Promise<Named[]> {
  const { database } = services.backends;
  const read = values.map((given) => ({ given, subjects: urlOrSubjectsOf(given) }));
  const similar = await similarToGiven(database, valuesByType(read.flatMap(({ subjects }) => subjects)).url ?? [], false);
  for (const { subjects } of read)
    for (const { url } of subjects.flatMap(({ value }) => similar.get(value) ?? [])) subjects.push({ type: 'url', value: url });
  const known = await findIndicators(database, valuesByType(read.flatMap(({ subjects }) => subjects)), seeingAll(services));
  return read.map(({ given, subjects }) => {
    const indicators = subjects.flatMap(({ value }) => known.get(value) ?? []);
    const hashes = indicators.flatMap(({ subject }) => (subject.type === 'file' ? hashesOf(subject) : []));
    return {
      given,
      subjects: [...subjects, ...hashes.map(({ hash }): Listed => ({ type: 'file', value: hash }))],
      sources: [...new Set(indicators.flatMap(({ sources }) => sources))],
    };
  });
}

function notListed({ given, sources }: Named, source: string): Failure {
  const others = sources.filter((other) => other !== source);
  return new Failure('not_found', `${quoted(given)} is not listed by ${quoted(source)}, so nothing was removed`, {
    remedy:
      others.length > 0
        ? `It is listed by ${others.join(', ')}. \`threatweir allow add\` silences it for every source.`
        : 'No other source lists it. `threatweir lookup` shows whether it is within a domain or a range that is listed.',
  });
}

async function record({ recorder }: RemovingServices, pages: Iterable<ListingRow[]>): Promise<void> {
  for (const rows of pages) await recordDecisions(recorder, LISTINGS, rows);
}

/** Removes all the values, or none. Resolves to the number of listings removed, and to the values that other sources still have. */
export async function removeIndicators(
  services: RemovingServices,
  values: string[],
  options: RemoveOptions,
): Promise<{ removed: number; remaining: Pick<Named, 'given' | 'sources'>[] }> {
  if (isFeed(services, options.source))
    throw new Failure(
      'usage',
      `The source ${quoted(options.source)} is a feed in the config, which would list the values again`,
      {
        remedy: 'Silence them with `threatweir allow add`, or remove all that the feed lists with --all.',
      },
    );
  const named = await resolve(services, values);
  const { removed, missing, removals } = await removeListings(
    services.backends.database,
    options,
    named.flatMap(({ subjects }) => subjects),
  );
  const absent = new Set(missing);
  const unlisted = named.find(({ subjects }) => subjects.every((subject) => absent.has(subject)));
  if (unlisted) throw notListed(unlisted, options.source);
  await record(services, removals);
  const others = named.map(({ given, sources }) => ({ given, sources: sources.filter((source) => source !== options.source) }));
  return { removed, remaining: others.filter(({ sources }) => sources.length > 0) };
}

/** Removes all that a source lists or allows, and resolves to the number of listings. */
export async function removeSource(services: RemovingServices, options: RemoveOptions): Promise<number> {
  const { database } = services.backends;
  const { removed, removals } = await removeListings(database, options, 'all');
  if (removed === 0)
    throw new Failure('not_found', `Nothing is listed by ${quoted(options.source)}`, { remedy: await describeSources(database) });
  await record(services, removals);
  return removed;
}
