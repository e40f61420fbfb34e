// Undoes one layer of escaping or wrapping. A new kind of either is one more entry in `UNWRAPPERS`.
import { unescape } from 'node:querystring';
import { decodeEntities } from '../../api/xml.js';
import { refang } from '../../core/value.js';

interface Unwrapper {
  /** A quick check for what the layer looks like. */
  sign: RegExp;
  unwrap(text: string): string[];
}

const withoutBackslashes = (text: string): string =>
  text.replace(/\\(?:u([\da-fA-F]{4})|x([\da-fA-F]{2})|([/="\\|])|[nrt])/g, (_, unit?: string, byte?: string, plain?: string) => {
    const hex = unit ?? byte;
    return hex ? String.fromCharCode(parseInt(hex, 16)) : (plain ?? ' ');
  });

/** The percent-encoded values in a text: whole words, parameters, or parts of a path that begin with a scheme. */
function percentDecoded(text: string): string[] {
  return text.split(/[\s"'<>&]+/).flatMap((word) => {
    const scheme = word.search(/https?(?:%(?:25)*3a|:%)/i);
    const value = word.slice(scheme >= 0 ? scheme : word.indexOf('=') + 1);
    if (scheme < 0 && !/^[^/]*%(?:25)*(?:2f|20|3d)/i.test(value)) return [];
    const [segment = ''] = value.split('/', 1);
    return [unescape(value), ...(segment !== value && /%(?:25)*2f/i.test(segment) ? [unescape(segment)] : [])];
  });
}

/** An unwrapper for a wrapping that `pattern` matches, with the wrapped text as its first group. */
function wrappedIn(pattern: RegExp, decode: (inner: string) => string): Unwrapper {
  const all = new RegExp(pattern, 'g');
  return { sign: pattern, unwrap: (text) => Array.from(text.matchAll(all), ([, inner = '']) => decode(inner)) };
}

/** A dot in brackets, or a colon of an IPv6 address. */
export const DEFANGED = /[[({](?:\.|dot|DOT)[\])}]|[\da-f]\[:\]/;

const UNWRAPPERS: Record<string, Unwrapper> = {
  'the backslashes of JSON and CEF': {
    sign: /\\(?:[/=]|u00|x[2-7]|[nrt][\da-fA-F]{32})/,
    unwrap: (text) => [withoutBackslashes(text)],
  },
  'the entities of XML and HTML': { sign: /&(?:amp|quot|#\w{1,7});/, unwrap: (text) => [decodeEntities(text)] },
  'percent-encoding, as in Safe Links': { sign: /%(?:2[05fF]|3[aAdD])/, unwrap: percentDecoded },
  defanging: { sign: DEFANGED, unwrap: (text) => [refang(text)] },
  'URL Defense, version 2': wrappedIn(/[?&]u=(https?-3A__[\w.-]+)/, (inner) =>
    unescape(inner.replaceAll('-', '%').replaceAll('_', '/')),
  ),
  'URL Defense, version 3': wrappedIn(/\/v3\/__(https?:[^\s;]{1,8192})__;/, (inner) => inner.replace(/:\/+/, '://')),
  'Base64 that begins with "http"': wrappedIn(/(aHR0c[\w+/-]{10}[\w+/-]*)/, (inner) => Buffer.from(inner, 'base64').toString()),
};

const SIGNS = Object.values(UNWRAPPERS).map(({ sign }) => sign.source);
const ANY_SIGN = new RegExp(SIGNS.join('|'));

export const isWrapped = (text: string): boolean => ANY_SIGN.test(text);

export function unwrap(text: string): string[] {
  return Object.values(UNWRAPPERS).flatMap((unwrapper) => (unwrapper.sign.test(text) ? unwrapper.unwrap(text) : []));
}
