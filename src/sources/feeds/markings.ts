// A source may have one value under several entries or hashes, and a feed no longer mentions all that it has listed. So a marking is
// carried over to those listings, or they would publish what is meant to be private.
import type { Database } from '../../backends/database/database.js';
import { isoOf, isoTime } from '../../core/time.js';
import { strictest, type Tlp } from '../../records/marking.js';
import { readStanding, type Held, type ListingRow } from './held.js';
import { namesOf, type Named } from './statement.js';

export interface Marking {
  tlp?: Tlp | null;
  isPrivate?: boolean;
}

const stricter = (a: Marking, b: Marking = {}): Marking => ({
  tlp: strictest(a.tlp, b.tlp),
  isPrivate: !!a.isPrivate || !!b.isPrivate,
});

/** The strictest marking of each value. A file goes by any of its hashes. */
export class Markings {
  private readonly byName = new Map<string, Marking>();

  get isEmpty(): boolean {
    return this.byName.size === 0;
  }

  add(subject: Named, ...given: Marking[]): void {
    const marking = given.reduce(stricter);
    if (!marking.tlp && !marking.isPrivate) return;
    for (const name of namesOf(subject)) this.byName.set(name, stricter(marking, this.byName.get(name)));
  }

  /** `least` is the marking that the subject has anyway. */
  of(subject: Named, least: Marking = {}): Marking {
    return namesOf(subject).reduce((marking, name) => stricter(marking, this.byName.get(name)), least);
  }
}

export async function heldMarkings(database: Database, source: string): Promise<Markings> {
  const markings = new Markings();
  for await (const part of readStanding(database, source))
    for (const held of part) markings.add(held, { tlp: held.tlp, isPrivate: held.is_private });
  return markings;
}

/** The rows that repeat a source's listings under a stricter marking. They follow from what is held alone, so a repeat has the same ids. */
export async function* tightened(
  database: Database,
  source: string,
  markingOf: (held: Held) => Marking,
): AsyncGenerator<ListingRow[]> {
  for await (const part of readStanding(database, source)) {
    const rows = part.flatMap((held): ListingRow[] => {
      const { tlp = null, isPrivate } = stricter({ tlp: held.tlp, isPrivate: held.is_private }, markingOf(held));
      const is_private = !!isPrivate || tlp === 'RED';
      if (tlp === held.tlp && is_private === held.is_private) return [];
      const { listedMs, expiresMs, firstSeenMs, lastSeenMs, last, ...row } = held;
      const times = { first_seen: isoOf(firstSeenMs), last_seen: isoOf(lastSeenMs ?? listedMs), expires_at: isoOf(expiresMs) };
      return [{ ...row, ...times, source, tlp, is_private, listed_at: isoTime((listedMs + 1) / 1000) }];
    });
    if (rows.length > 0) yield rows;
  }
}
