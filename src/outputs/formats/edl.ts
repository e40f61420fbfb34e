// An external dynamic list, by Palo Alto's rules. A firewall skips an entry that breaks them, so what cannot be written is counted.
import { byType } from '../../intel/subjects/index.js';
import type { ExportFormat, Line } from './format.js';
import { networksOf, PLAIN_TEXT, shared } from './lists.js';

const MAX_LENGTH = 255;

/** The firewall compares a URL token by token, and these characters end a token. */
const SEPARATOR = /[./?&=;+]/;

/** A URL as a browser asks for it, without its scheme. It is undefined unless that is HTTP or HTTPS. */
function requested(value: string): string | undefined {
  const url = URL.parse(value);
  if (url?.protocol !== 'http:' && url?.protocol !== 'https:') return undefined;
  return url.host.replace(/\.(?=:|$)/, '') + url.pathname + url.search;
}

/** An entry matches every URL that begins with its tokens, in any case. */
function covers(entry: string, url: string): boolean {
  const other = requested(url)?.toLowerCase() ?? '';
  const isWholeTokens = other.length === entry.length || SEPARATOR.test(other.slice(entry.length - 1, entry.length + 1));
  return other.startsWith(entry.toLowerCase()) && isWholeTokens;
}

function whyNoEntry(value: string, entry: string, allowed: string[]): string | undefined {
  if (!entry) return 'a URL that is not HTTP or HTTPS';
  if (/^[^/]*\/+$/.test(entry)) return 'a URL without a path would block its whole host';
  if (/^[^#]*[*^]/.test(value)) return 'a URL with * or ^ would be read as a pattern';
  if (entry.length > MAX_LENGTH) return `a URL of more than ${MAX_LENGTH} characters`;
  return allowed.some((url) => covers(entry, url)) ? 'a URL whose entry would block an allowed one' : undefined;
}

const linesOf = byType<Line[], [allowed: string[], omit?: (reason: string) => void]>({
  file: () => [],
  url({ value }, allowed, omit) {
    const text = requested(value) ?? '';
    const reason = whyNoEntry(value, text, allowed);
    if (reason) omit?.(reason);
    return reason ? [] : [{ text, key: text.toLowerCase() }];
  },
  // A plain entry does not cover subdomains, and a list has no way to make an exception.
  domain({ value }, allowed, omit) {
    if (allowed.length > 0) omit?.('the subdomains of a domain with an allowed one');
    return allowed.length > 0 ? [{ text: value }] : [{ text: value }, { text: `*.${value}` }];
  },
  ip: ({ value }, allowed) => networksOf(value, allowed).map(shared),
});

export const edl: ExportFormat = {
  mediaType: PLAIN_TEXT,
  types: ['url', 'domain', 'ip'],
  isList: true,
  cutsOut: ['url', 'domain', 'ip'],
  mayOmit: ['url', 'domain'],
  open: ({ omit }) => ({ write: ({ subject }, allowed) => linesOf(subject, allowed, omit) }),
};
