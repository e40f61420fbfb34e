// Decides when two URLs are the same, or nearly so. docs/logs.md has the rules, which follow Safe Browsing's canonicalisation.
import { unescape } from 'node:querystring';

/** A URL's parts, each in one spelling. A text that is no URL has only a `path`, which is that text. */
export interface CanonicalUrl {
  scheme: string;
  host: string;
  /** With its colon, or empty for the scheme's own port. */
  port: string;
  path: string;
  /** With its question mark, or empty. */
  query: string;
}

const PARTS =
  /^(?:([a-z][a-z\d+.-]*):\/\/|\/\/)?(?:[^/?#\\]*@)?(\[[^\]/]*\]|[^/?#\\:]*)(?::(\d*))?((?:[/\\][^?#]*)?)(\?[^#]*)?(?:#|$)/i;

/** Most URLs in a log are canonical already. */
const CANONICAL = /^(https?):\/\/((?:[a-z\d-]+\.){1,10}[a-z]+)(\/[!"$&->@-~]*)(\?[!"$&-~]*)?$/;

const OWN_PORTS: Record<string, number> = { http: 80, https: 443, ftp: 21 };
const MAX_DECODINGS = 8;

/** A log's URL is compared by this many of its parameters. */
const MAX_PARAMETERS = 200;

const escaped = (byte: string): string => `%${(byte.charCodeAt(0) & 0xff).toString(16).toUpperCase().padStart(2, '0')}`;

/** Returns the bytes that `text` stands for, one in each character. An escaped `separator` is set apart by adding 256. */
function unescaped(text: string, separators = ''): string {
  let bytes = Buffer.from(text).toString('latin1');
  for (let round = 0, before = ''; round < MAX_DECODINGS && bytes !== before; round++) {
    before = bytes;
    bytes = bytes.replace(/%(?:25)*([\da-f]{2})/gi, (_, hex: string) => {
      const code = parseInt(hex, 16);
      return String.fromCharCode(separators.includes(String.fromCharCode(code)) ? code + 256 : code);
    });
  }
  return bytes;
}

const withEscapes = (bytes: string): string => bytes.replace(/[^!"$&-~]/g, escaped);

function canonicalHost(host: string): string {
  const bytes = unescaped(host).split('.').filter(Boolean).join('.');
  const parsed = /[#%/?@\\]/.test(bytes) ? null : URL.parse(`http://${Buffer.from(bytes, 'latin1').toString()}/`);
  return parsed?.hostname.replace(/\.$/, '') ?? withEscapes(bytes.replace(/[A-Z]/g, (letter) => letter.toLowerCase()));
}

function canonicalPath(path: string): string {
  const given = unescaped(path, '/?').split('/');
  const segments: string[] = [];
  for (const segment of given) {
    if (segment === '..') segments.pop();
    else if (segment && segment !== '.') segments.push(segment);
  }
  if (/^\.{0,2}$/.test(given.at(-1) ?? '')) segments.push('');
  return withEscapes(`/${segments.join('/')}`);
}

const canonicalQuery = (query: string): string => withEscapes(unescaped(query, '&=+'));

export function canonicalise(url: string): CanonicalUrl {
  const plain = CANONICAL.exec(url);
  if (plain && !/\/[./]/.test(plain[3] ?? '')) {
    const [, scheme = '', host = '', path = '', query = ''] = plain;
    return { scheme, host, port: '', path, query };
  }
  const [, written = 'http', host, port, path = '', query = ''] = PARTS.exec(url.trim().replace(/[\t\r\n]/g, '')) ?? [];
  if (!host) return { scheme: '', host: '', port: '', path: url, query: '' };
  const scheme = written.toLowerCase();
  return {
    scheme,
    host: canonicalHost(host),
    port: !port || Number(port) === OWN_PORTS[scheme] ? '' : `:${Number(port)}`,
    path: canonicalPath(path),
    query: canonicalQuery(query),
  };
}

const stemOf = ({ host, port, path }: CanonicalUrl): string => `${host}${port}${path.endsWith('/') ? path.slice(0, -1) : path}?`;
const parametersOf = ({ query }: CanonicalUrl): string[] => query.slice(1).split('&').filter(Boolean);
const isWeb = ({ scheme }: CanonicalUrl): boolean => scheme === 'http' || scheme === 'https';

/** A text that two URLs share only if they are the same. */
export const canonicalText = ({ scheme, host, port, path, query }: CanonicalUrl): string =>
  `${scheme}://${host}${port}${path}${query}`;

/** How a URL that was `seen` relates to a `known` one. */
export function compareUrls(seen: CanonicalUrl, known: CanonicalUrl): 'exact' | 'near' | undefined {
  if (stemOf(seen) !== stemOf(known)) return undefined;
  if (canonicalText(seen) === canonicalText(known)) return 'exact';
  const parameters = new Set(parametersOf(seen));
  const isSameScheme = seen.scheme === known.scheme || (isWeb(seen) && isWeb(known));
  return isSameScheme && parametersOf(known).every((parameter) => parameters.has(parameter)) ? 'near' : undefined;
}

/** A decoded URL may hold characters that would otherwise end it or be dropped from it. This escapes them again. */
export const escapedAgain = (url: string): string => url.replace(/[#\t\r\n]/g, escaped);

const REST = /^[^/]*\/\/[^/?#]*([^?#]*)([^#]*)([^]*)/;

/**
 * How a URL that was `seen` relates to a `known` one, if a sensor has decoded its path, its query or both. For `exact` it must be the
 * very text that decoding gives, so `/b` is not `/a%2F..%2Fb`, and an escape in `seen` never stands for a separator in `known`.
 */
export function compareDecoded(seen: string, known: string): 'exact' | 'near' | undefined {
  const [, path = '', query = '', fragment = ''] = REST.exec(known) ?? [];
  const queries = [query, unescape(query), unescape(query.replaceAll('+', ' '))];
  const [mine, theirs] = [canonicalise(seen), canonicalise(known)];
  const rest = REST.exec(seen)?.slice(1).join('');
  const isDecoded = [path, unescape(path)].some((one) =>
    queries.some((other) => [one + other, one + other + fragment].includes(rest ?? '')),
  );
  const asSeen = { ...theirs, path: mine.path, query: mine.query };
  if (isDecoded) return compareUrls(mine, asSeen);
  const withQuery = (one: string): CanonicalUrl => ({ ...theirs, query: canonicalQuery(one) });
  return queries.some((one) => compareUrls(mine, withQuery(one))) ? 'near' : undefined;
}

/** The URL without the differences that decoding makes. Each question mark begins a parameter, and a plus sign is a space. */
function folded(url: CanonicalUrl): CanonicalUrl {
  const rest = url.path + url.query;
  if (!/%(?:2[6BF]|3[DF])|\+|\?.*(?:\?|\/(?:&|$))/.test(rest)) return url;
  const [path = '', ...parameters] = rest
    .replace(/%(?:2[6BF]|3[DF])/g, (one) => unescape(one))
    .replaceAll('+', '%20')
    .split('?');
  // A path's last slash does not count, also where an escaped question mark puts it among the parameters.
  return { ...url, path: canonicalPath(path), query: `?${parameters.join('&').replace(/(?<!\/)\/+(?=&|$)/g, '')}` };
}

/**
 * The key under which a URL is stored, in lower case. It has only the longest parameter, so that it is found from a URL that adds others, and yet
 * tells apart the many downloads of one script. Decoding a URL keeps its key. Changing it needs a migration that has `url_keys` filled again.
 */
export function urlKey(given: CanonicalUrl): string {
  const url = folded(given);
  if (!url.query.includes('&')) return (stemOf(url) + url.query.slice(1)).toLowerCase();
  const longest = parametersOf(url).reduce((found, next) => (next.length > found.length ? next : found), '');
  return (stemOf(url) + longest).toLowerCase();
}

/** The keys of all the URLs that `given` is the same as, or near to. */
export function nearKeys(given: CanonicalUrl): string[] {
  const url = folded(given);
  const stem = stemOf(url);
  const parameters = ['', ...parametersOf(url).slice(0, MAX_PARAMETERS)];
  return [urlKey(given), ...parameters.map((parameter) => (stem + parameter).toLowerCase())];
}
