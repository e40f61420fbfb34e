// Parses a hash, URL, host, address or network as an analyst might paste it: quoted, defanged or without a scheme.
import { readAddress } from './address.js';
import { hashTypeOf, type HashType } from './hashes.js';
import { normaliseUrl } from './url.js';

export interface Value {
  type: HashType | 'url' | 'host' | 'ip';
  /** The normalised forms under which the value may be stored, the likeliest first. */
  forms: [string, ...string[]];
  /** Set if the text may as well be several values. It then counts as one only if something is stored under one of its forms. */
  maybeSeveral?: true;
}

export const MAX_VALUE_LENGTH = 100_000;

export const SEVERAL_VALUES = 'This looks like several values. Give each as an argument, a line of input or an item of its own.';

/** A value as a message quotes it. */
export const quoted = (given: string): string => JSON.stringify(given.slice(0, 200));

const INVISIBLE = /[\u200b\u2060\ufeff\u00ad]/g;
const SCHEME = /^[a-z][a-z\d+.-]*:\/\//i;
const HOST_NAME = /^(?:[\p{L}\p{N}\p{M}_-]{1,63}[.。]){1,126}\p{L}[\p{L}\p{N}\p{M}-]{0,62}\.?$/u;

/**
 * Matches a URL that needs no normalising, as most in a log do: a plain lower-case host name, and nothing that may be defanged.
 */
const STORED_URL = /^https?:\/\/(?:(?!xn--)[a-z\d-]{1,63}\.){1,10}[a-z]{1,63}\/[!#-'*-Z^-z|~]*$/;

/** Such as hxxp, hxtp, meow or hxxp[s]. */
const DEFANGED_HTTP = /^(?!https?:)(?:h(?:[xt*_]{2}|xxx|\[tt\])p|meow)(?:(s)|[[(](s)[\])])?(?=:)/i;

export function refang(text: string): string {
  return text
    .replace(/ ?[[({](?:\.|dot)[\])}] ?/gi, '.')
    .replace(/\[(:|:\/\/|\/)\]/g, '$1')
    .replace(DEFANGED_HTTP, 'http$1$2')
    .replace(/^fxp(?=s?:)/i, 'ftp');
}

const KNOWN_SCHEME =
  /^(?:https?|[st]?ftps?|wss?|(?:\w+\+)?(?:tcp|udp|tls|ssl)|smb|ldaps?|rmi|ssh|scp|git|rsync|telnet|dns|gopher|file|(?:irc|smtp|imap|mqtt|rtsp|rtmp|webdav)s?|socks\w*):/;
const DOTTED_HOST = /^[^:]*:\/\/(?:[^/?#]*@)?(?:\[[\da-f:]+\]|[^\s/?#.@]*\.[^\s/?#.@][^\s/?#@]*)(?::\d+)?\//;

/** Why no request would have this stored URL, as happens when it is defanged in a way that `refang` does not know. */
export function whyNeverSeen(url: string): string | undefined {
  if (!KNOWN_SCHEME.test(url)) return 'Its scheme is not a known one, and may be defanged';
  return DOTTED_HOST.test(url) ? undefined : 'Its host is not a name with a dot, or an address';
}

/** Postgres can hold neither NUL nor an unpaired surrogate, so those are replaced. */
export const storedText = (text: string): string => text.replace(/\0|\p{Cs}/gu, '\ufffd');

const storedUrl = (text: string): ReturnType<typeof normaliseUrl> => normaliseUrl(storedText(text));

function withoutScheme(text: string): Value | undefined {
  const address = /^[^/]*[.:x]/i.test(text) && readAddress(text.replace(/^\/\//, ''));
  if (address) return { type: 'ip', forms: [address] };
  const [, name = '', rest] = /^(\[[^\]]*\]|[^/?#:]*)(?::\d{1,5})?([/?#][^]*)?$/.exec(text.replace(/^\/\//, '')) ?? [];
  const isAddress = readAddress(name) !== undefined;
  const { url, host } = storedUrl(text);
  if (!host || !(isAddress || HOST_NAME.test(name))) return undefined;
  if (rest === undefined) return { type: 'host', forms: [host] };
  return { type: 'url', forms: [url, storedUrl(`https://${text.replace(/^\/\//, '')}`).url] };
}

/** Reads `given` as one value, without asking whether it may be a list. */
export function readOne(given: string): Value | undefined {
  if (given.length > MAX_VALUE_LENGTH) return undefined;
  if (STORED_URL.test(given)) return { type: 'url', forms: [given] };
  if (STORED_URL.test(`http://${given}`)) return { type: 'url', forms: [`http://${given}`, `https://${given}`] };
  const text = given
    .replace(INVISIBLE, '')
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

const LINE_BREAK = /[\n\v\f\r\u0085\u2028\u2029]/;
const GAP = /[\s\u0085\p{Cf}]+/u;

/** A second URL after a comma, semicolon or bar. In a query or a fragment it may well be part of the first. */
const LISTED_URL = /^[^?#]*[,;|]["'<]?h(?:tt|xx)ps?\[?:/i;

/** Whether `given`, which reads as one value of this type, also reads as a list. */
function mayBeSeveral(given: string, type: Value['type']): boolean {
  if (type === 'ip') return false;
  if (type === 'host')
    return given
      .split(/[^\da-z]+/i)
      .filter(Boolean)
      .every(hashTypeOf);
  const text = given.trim();
  if (type !== 'url') {
    // A hash may be spaced out or wrapped. It is in doubt if one of its words or lines is a whole hash.
    return [GAP, LINE_BREAK].some((separator) => {
      const parts = text
        .split(separator)
        .map((part) => part.replace(/[^\da-f]/gi, ''))
        .filter(Boolean);
      return parts.length > 1 && parts.some(hashTypeOf);
    });
  }
  if (LINE_BREAK.test(text) || LISTED_URL.test(text)) return true;
  if (!GAP.test(text)) return false;
  // A URL's path may hold spaces, as in "my file.exe". So a later word that is a host name counts only if no path came before.
  const [first = '', ...others] = refang(text)
    .split(GAP)
    .filter((word) => /[\p{L}\p{N}]/u.test(word));
  const hasPath = /[^:/][/?#]/.test(first);
  return others.some((word) => {
    const value = readOne(word.replace(/^[^\p{L}\p{N}]+|["',;]{1,3}$/gu, ''));
    return value && !(hasPath && value.type === 'host');
  });
}

export function readValue(given: string): Value | undefined {
  const value = readOne(given);
  return value && mayBeSeveral(given, value.type) ? { ...value, maybeSeveral: true } : value;
}
