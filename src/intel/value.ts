// Parses a hash, URL, host or address as an analyst might paste it: quoted, defanged or without a scheme.
import { isIP } from 'node:net';
import { hashTypeOf, type HashType } from '../core/hashes.js';
import { normaliseUrl } from '../core/url.js';

export interface Value {
  type: HashType | 'url' | 'host' | 'ip';
  /** The normalised forms under which the value may be stored, the likeliest first. */
  forms: [string, ...string[]];
}

export const MAX_VALUE_LENGTH = 100_000;

export const NO_INDICATOR = `This is not an MD5, SHA-1, SHA-256, URL, host name or address of up to ${MAX_VALUE_LENGTH} characters.`;

const SCHEME = /^[a-z][a-z\d+.-]*:\/\//i;
const HOST_NAME = /^(?:[\p{L}\p{N}\p{M}_-]{1,63}[.。]){1,126}\p{L}[\p{L}\p{N}\p{M}-]{0,62}\.?$/u;

/**
 * Matches a URL that needs no normalising, as most in a log do: a plain lower-case host name, and nothing that may be defanged.
 */
const STORED_URL = /^https?:\/\/(?:(?!xn--)[a-z\d-]{1,63}\.){1,10}[a-z]{1,63}\/[!#-'*-Z^-z|~]*$/;

function refang(text: string): string {
  return text
    .replace(/ ?[[({](?:\.|dot)[\])}] ?/gi, '.')
    .replace(/\[(:|:\/\/|\/)\]/g, '$1')
    .replace(/^h(?:xx|\*\*)p(?=s?:)/i, 'http');
}

/** Normalises a URL as it is stored. Postgres can hold neither NUL nor an unpaired surrogate, so those are replaced. */
const storedUrl = (text: string): ReturnType<typeof normaliseUrl> => normaliseUrl(text.replace(/\0|\p{Cs}/gu, '\ufffd'));

function withoutScheme(text: string): Value | undefined {
  if (isIP(text) === 6) return withoutScheme(`[${text}]`);
  const [, name = '', rest] = /^(\[[^\]]*\]|[^/?#:]*)(?::\d{1,5})?([/?#][^]*)?$/.exec(text.replace(/^\/\//, '')) ?? [];
  const isAddress = isIP(name.replace(/^\[(.*)\]$/, '$1')) > 0;
  const { url, host } = storedUrl(text);
  if (!host || !(isAddress || HOST_NAME.test(name))) return undefined;
  if (rest === undefined) return { type: isAddress ? 'ip' : 'host', forms: [host] };
  return { type: 'url', forms: [url, storedUrl(`https://${text.replace(/^\/\//, '')}`).url] };
}

export function readValue(given: string): Value | undefined {
  if (given.length > MAX_VALUE_LENGTH) return undefined;
  if (STORED_URL.test(given)) return { type: 'url', forms: [given] };
  const text = given
    .replace(/[\u200b\u2060\ufeff\u00ad]/g, '')
    .trim()
    .replace(/^["'<“‘`]([^]*)["'>”’`]$/, '$1')
    .trim();
  const hex = text.replace(/\s/g, '').toLowerCase();
  const hashType = hashTypeOf(hex);
  if (hashType) return { type: hashType, forms: [hex] };
  const plain = refang(text);
  if (!SCHEME.test(plain)) return withoutScheme(plain);
  // The raw text is tried too, because a real URL may contain what looks like defanging. A URL that does not parse is stored
  // unchanged, so it is looked up unchanged.
  const raw = given.trim();
  const [first = '', ...others] = new Set(
    [plain, ...(/^https?:\/\//i.test(raw) ? [raw] : [])].map((form) => storedUrl(form).url),
  );
  return /^[^:]*:\/\/[^\s/]/.test(plain) ? { type: 'url', forms: [first, ...others] } : undefined;
}
