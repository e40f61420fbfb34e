// Finds the columns that together give a range: its start and its end, or an address and its netmask.
import { readAddress, readAddressRange } from '../../../../core/address.js';
import { refang } from '../../../../core/value.js';
import type { Column } from './columns.js';
import { wordsOf } from './names.js';

const [START, END] = [/start|begin/, /\bend|end\b|\bstop\b/];

/** These may as well name the two ends of a connection. */
const [FROM, TO] = [/\b(?:from|first|low|min)\b/, /\b(?:to|last|high|max)\b/];

const MASK_NAME = /mask\b|^(?:(?:ip|network|net|subnet) )?(?:cidr|prefix|subnet|bits)(?: ?(?:len|length|size|bits))?$|^masklen$/;
const MASK = /^\/?\d{1,3}$|^255\.[\d.]+$/;

export const isStartName = (words: string): boolean => START.test(words);

export const isMost = <T>(all: T[], test: (one: T) => boolean): boolean => all.filter(test).length * 2 > all.length;

const isAddress = (cell: string): boolean => !cell.includes('/') && readAddress(refang(cell)) !== undefined;
const hasAddresses = ({ name, samples }: Column): boolean =>
  samples.length > 0 ? isMost(samples.slice(0, 20), isAddress) : /\bip\b/.test(wordsOf(name));

const pairsOf = (a: Column, b: Column): [string, string][] =>
  a.samples.map((cell, row) => [refang(cell), refang(b.samples[row] ?? '')]);

/** Without names that say so, the cells must look like blocks of addresses. */
function isEndOf(start: Column, end: Column): boolean {
  const areCalled = (first: RegExp, last: RegExp): boolean => first.test(wordsOf(start.name)) && last.test(wordsOf(end.name));
  if (areCalled(START, END)) return true;
  if (!areCalled(FROM, TO) && (start.name || end.index !== start.index + 1)) return false;
  const pairs = pairsOf(start, end);
  const areNear = pairs.every(([a, b]) => parseInt(a, 16) === parseInt(b, 16) && readAddressRange(`${a}-${b}`));
  const isBlock = ([a, b]: [string, string]): boolean =>
    (/\.0+$/.test(a) && b.endsWith('.255')) || (a !== b && readAddressRange(`${a}-${b}`)?.length === 1);
  return areNear && (start.name !== '' || isMost(pairs, isBlock));
}

/** A number without a name may be a count or a port, so it is a prefix only where it fits each address as one. */
function isMaskOf(address: Column, mask: Column): boolean {
  if (mask.name)
    return (
      MASK_NAME.test(wordsOf(mask.name)) &&
      (mask.samples.length === 0 ? /mask|len/i.test(mask.name) : isMost(mask.samples, (cell) => MASK.test(cell)))
    );
  if (mask.index !== address.index + 1 && mask.index !== (address.rest?.index ?? -2) + 1) return false;
  const pairs = pairsOf(address, mask);
  const fits = ([a, b]: [string, string]): boolean =>
    MASK.test(b) && readAddress(`${a}/${b.replace('/', '')}`)?.split('/')[0] === readAddress(a);
  return pairs.every(fits) && isMost(pairs, ([a, b]) => /(?:\.0+|::)$/.test(a) || /\D/.test(b));
}

/** Copies of the columns, in which those of a range know of each other. */
export function withRanges(given: Column[]): Column[] {
  const columns = given.map((column) => ({ ...column }));
  const addresses = columns.filter(hasAddresses);
  for (const start of addresses) {
    if (start.partOf !== undefined) continue;
    const join = (sign: '-' | '/', among: Column[], test: typeof isEndOf): void => {
      const isFree = (one: Column): boolean => one !== start && !one.rest && one.partOf === undefined;
      const rest = among.find((one) => isFree(one) && one.parents?.join() === start.parents?.join() && test(start, one));
      if (rest) [rest.partOf, start.rest] = [start.index, start.rest ?? { index: rest.index, sign }];
    };
    join('-', addresses, isEndOf);
    // A netmask belongs to the last address before it.
    const next = addresses.find((one) => one.index > start.index && one.partOf === undefined && !MASK.test(one.samples[0] ?? ''));
    join('/', columns.slice(0, next?.index), isMaskOf);
  }
  return columns;
}
