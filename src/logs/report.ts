// Says what a search of logs has covered, and why its finding nothing might mean nothing.
import type { Tally } from './scan.js';

export const count = (number: number, one: string, many = `${one}s`): string => `${number} ${number === 1 ? one : many}`;

/** Something that limits what a search has found. */
export interface Warning {
  text: string;
  /** Whether the search has failed by it. Otherwise it fails only with `--strict`. */
  fails?: boolean;
}

export function summaryOf({ counts, formats }: Tally): string {
  const { matched, unmatched, unparsed, matchedUnparsed, hash, url, host } = counts;
  const lookedUp = `${count(hash, 'hash', 'hashes')} and ${count(url, 'URL')}${host > 0 ? `, and ${count(host, 'host')}` : ''}`;
  const read = formats.length > 0 ? `Read as ${formats.join(', ')}` : 'Read nothing';
  return `${matched + unmatched + unparsed} events: ${matched + matchedUnparsed} matched, ${unparsed} did not parse. ${read}; looked up ${lookedUp}.`;
}

/** `fields` are those that were named. One list may serve several kinds of log, so the search fails only if none was seen. */
export function warningsOf({ counts, unseen, held }: Tally, fields: string[]): Warning[] {
  const { matched, unmatched, hash, url, host, partial } = counts;
  const sought = ['hash', 'URL', held.domain && 'domain', held.ip && 'address'].flatMap((noun) => (noun ? `no ${noun}` : []));
  return [
    ...[...unseen].map((field) => ({
      text: `No event had the field ${field}. Check its spelling, or leave out --field.`,
      fails: matched + unmatched > 0 && fields.every((name) => unseen.has(name)),
    })),
    hash + url + host === 0 && {
      text: `Nothing was found to look up: ${sought.slice(0, -1).join(', ')} and ${sought.at(-1)}. Check the format that it was read as, and --field.`,
    },
    partial > 0 && {
      text: `${count(partial, 'event was', 'events were')} searched only in part: too long, cut off, not text, or with too many URLs or layers of escaping.`,
      fails: true,
    },
  ].filter((warning) => warning !== false);
}
