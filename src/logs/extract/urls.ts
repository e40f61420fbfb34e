// Finds the stretches of a text that may be URLs.
import { MAX_VALUE_LENGTH } from '../../core/value.js';

const SCHEME = /(?:h(?:tt|xx)ps?|ftp)(?::\/\/|\[:\]\/\/|\[:\/\/\])/gi;

const LABEL = String.raw`[\p{L}\p{N}\p{M}_-]{1,63}`;
const HOST = String.raw`(?:(?:${LABEL}\.){1,20}\p{L}[\p{L}\p{N}\p{M}-]{1,62}\.?|\d{1,3}(?:\.\d{1,3}){3})`;

/** A host does not begin inside a word, a path or a mail address. */
const WORD_START = String.raw`(?<![\p{L}\p{N}\p{M}_.@%\\/-])`;

/** Matches the slash after a host that has no scheme. It looks backwards, since slashes are far rarer than words. */
const SCHEMELESS = new RegExp(String.raw`/(?<=(?:${WORD_START}|(?<![\w:/\]])//)(${HOST}(?::\d{1,5})?)/)`, 'gu');

const LIST_SEPARATORS = ',;|';
const CLOSERS: Record<string, string> = { '"': '"', "'": "'", '>': '<' };

const URL_WORD = /^[^\s"<>]*/;
const MOST_CUTS = 8;

/** The most URLs that are looked for in one text. */
const MOST_URLS = 1000;

/** How long a URL inside longer text may be. The URLs of one text share 8 MB, so that the work on it is bounded. */
const longestUrl = (starts: number[]): number => Math.min(MAX_VALUE_LENGTH, Math.floor(8_192_000 / starts.length));

/** Whether some of the URLs at `starts` are left out, or are cut short. */
export function isPastLimits(text: string, starts: number[]): boolean {
  const longest = longestUrl(starts);
  const isTooLong = (start: number): boolean => URL_WORD.exec(text.slice(start, start + longest + 1))?.[0].length === longest + 1;
  return starts.length > MOST_URLS || (text.length > longest && starts.some(isTooLong));
}

/** The offsets at which URLs begin, in order. There are more than `MOST_URLS` only if some were left out. */
export function urlStarts(text: string): number[] {
  const starts: number[] = [];
  SCHEME.lastIndex = SCHEMELESS.lastIndex = 0;
  for (let found; starts.length <= MOST_URLS && (found = SCHEME.exec(text));) starts.push(found.index);
  for (let found; starts.length <= MOST_URLS && (found = SCHEMELESS.exec(text));)
    starts.push(found.index - (found[1]?.length ?? 0));
  return starts.length > 1 ? starts.sort((a, b) => a - b) : starts;
}

function upToEach(pattern: RegExp, word: string): string[] {
  const parts: string[] = [];
  for (const { index } of word.matchAll(pattern)) if (parts.push(word.slice(0, index)) === MOST_CUTS) break;
  return parts;
}

/** The possible readings of the URL at `start`. Punctuation may end it, as in a sentence or a command, or be part of it. */
function innerReadings(text: string, start: number, longest: number, next = 0): string[] {
  const before = text.charAt(start - 1);
  const rest = text.slice(start, start + longest);
  const [whole = ''] = URL_WORD.exec(rest) ?? [];
  const isListed = next > start && LIST_SEPARATORS.includes(text.charAt(next - 1));
  const word = isListed ? whole.slice(0, next - 1 - start) : whole;
  let end = word.length;
  while (end > 0 && ".,;:!?')]}\\".includes(word.charAt(end - 1))) end--;
  const readings = [word, word.slice(0, end), ...upToEach(/[';|,)\\`]|&&/g, word)];
  // The separator may be in the query of a single URL.
  if (isListed && !(before && LIST_SEPARATORS.includes(before))) readings.unshift(whole);
  // As a redirector's parameter, it ends at one of the ampersands.
  if (before === '=' && /[?&][\w.-]*=$/.test(text.slice(Math.max(0, start - 40), start))) readings.push(...upToEach(/&/g, word));
  const closing = Object.hasOwn(CLOSERS, before) ? rest.indexOf(CLOSERS[before] ?? '') : -1;
  if (closing > whole.length) readings.push(rest.slice(0, closing));
  return readings;
}

/** The texts that may be the URL at `starts[index]`, other than the whole text. */
function readingsAt(text: string, starts: number[], index: number): string[] {
  const [start, next] = [starts[index] ?? 0, starts[index + 1]];
  // A URL that is the whole field may hold spaces, and is not cut at punctuation unless it begins a list.
  const isCut = start > 0 || /\s/.test(text) || (next && LIST_SEPARATORS.includes(text.charAt(next - 1)));
  return isCut ? innerReadings(text, start, longestUrl(starts), next) : [];
}

/** The texts that may be the URLs at `starts`. With `isUrl`, the whole text may be one, whatever it begins with. */
export function urlReadings(text: string, starts: number[], isUrl: boolean): string[] {
  const readings = isUrl || starts[0] === 0 ? [text] : [];
  for (const index of starts.keys()) readings.push(...readingsAt(text, starts, index));
  return readings;
}

/** The texts that may be the one URL that begins between the offsets `from` and `to`. */
export function readingsOfOne(text: string, starts: number[], [from, to]: [number, number]): string[] {
  const index = starts.findIndex((start) => start >= from && start <= to);
  return [...(from === 0 ? [text] : []), ...(index < 0 ? [] : readingsAt(text, starts, index))];
}
