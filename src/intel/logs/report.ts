// Says what a search of logs has covered, and why its finding nothing might mean nothing.
import type { Tally } from './scan.js';

const count = (number: number, one: string, many = `${one}s`): string => `${number} ${number === 1 ? one : many}`;

export function summaryOf({ counts, formats }: Tally): string {
  const { matched, unmatched, unparsed, hash, url, host } = counts;
  const lookedUp = `${count(hash, 'hash', 'hashes')} and ${count(url, 'URL')}${host > 0 ? `, and ${count(host, 'host')}` : ''}`;
  const read = formats.length > 0 ? `Read as ${formats.join(', ')}` : 'Read nothing';
  return `${matched + unmatched + unparsed} events: ${matched} matched, ${unparsed} did not parse. ${read}; looked up ${lookedUp}.`;
}

export function warningsOf({ counts, unseen }: Tally): string[] {
  const { hash, url, host, partial } = counts;
  return [
    ...[...unseen].map((field) => `No event had the field ${field}. Check its spelling, or leave out --field.`),
    hash + url + host === 0 &&
      'Nothing was found to look up: no hash and no URL. Check the format that it was read as, and --field.',
    partial > 0 && `${count(partial, 'event')} held too many URLs or layers of escaping, and only a part was searched.`,
  ].filter((warning) => warning !== false);
}
