// Undoes one layer of escaping or wrapping. A new kind of either is one more entry in `UNWRAPPERS`. If it can hide a host or a hash,
// filter/byte-scan.ts must know of it too.
import { unescape } from 'node:querystring';
import { decodeEntities } from '../../api/xml.js';
import { sum } from '../../core/collections.js';
import { matchesOf } from '../../core/sticky.js';
import { refang } from '../../core/value.js';
import { BASE64, decodeRuns, WRAPPED_WIDTHS } from './encodings.js';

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

/** An unwrapper for a wrapping that `pattern` matches. `decode` gets the match and its groups. */
function wrappedIn(pattern: RegExp, decode: (...match: string[]) => string | string[]): Unwrapper {
  const all = new RegExp(pattern, 'g');
  return { sign: pattern, unwrap: (text) => matchesOf(all, text).flatMap((match) => decode(...match)) };
}

/** A tab as a forwarder escapes it: rsyslog, syslog-ng, BSD's syslogd and others. */
export const ESCAPED_TAB = /[#\\]011|\\t|\\x09|\^I|<(?:009|011|TAB)>/;

/** Any control character in the same ways. */
const ESCAPED_CONTROL = /[#\\]0[0-3][0-7]|\\[nrt]|\\x[01][\da-f]|\^[IJM]|<(?:0[01]\d|TAB|CR|LF)>/;

/** A backslash in a Windows path is no escape. */
const PATH_OR_CONTROL = new RegExp(String.raw`((?<![\w\\])(?:[A-Za-z]:|\\)\\[^\s#^<]*)|${ESCAPED_CONTROL.source}`, 'g');

/** Each becomes a tab, which ends a word and separates pairs. */
const withoutEscapedControls = (text: string): string => text.replace(PATH_OR_CONTROL, (_, path?: string) => path ?? '\t');

/** URL Defense writes `*` for a character that it has moved to the end of the link, and `**` and a digit of Base64 for several. */
function withMovedCharacters(url: string, moved: string): string {
  const marks = /\*(?:\*[\w-])?/g;
  const lengthOf = (mark: string): number => (mark === '*' ? 1 : 2 + (BASE64.values[mark.charCodeAt(2)] as number));
  const characters = Array.from(Buffer.from(moved, 'base64url').toString());
  // The length of a run is known to be given in characters, and also in bytes.
  const isInBytes = sum((url.match(marks) ?? []).map(lengthOf)) > characters.length;
  let next = 0;
  return url.replace(marks, (mark) => {
    let run = '';
    for (let length = 0; length < lengthOf(mark) && next < characters.length; next++) {
      run += characters[next] as string;
      length = isInBytes ? Buffer.byteLength(run) : length + 1;
    }
    return run || mark;
  });
}

/** A dot in brackets, or a colon of an IPv6 address. */
export const DEFANGED = /[[({](?:\.|dot|DOT)[\])}]|[\da-f]\[:\]/;

/** A terminal's code for a colour, as it is or as a forwarder has escaped it. */
const COLOUR = /(?:\x1b|[#\\]033|\\x1[bB]|\\e|\^\[)\[[\d;]{0,40}[mK]/; // eslint-disable-line no-control-regex

const COLOURS = new RegExp(COLOUR, 'g');

/** A code may stand inside a word, as grep puts it, or between two. */
export const withoutColours = (text: string): string[] => [text.replace(COLOURS, ''), text.replace(COLOURS, ' ')];

const FULL_LINE = WRAPPED_WIDTHS.map((width) => String.raw`[\w+/-]{${width}}`).join('|');

/** A hash may have the width of a line too. */
const WRAPPED_LINE = new RegExp(String.raw`(?<![\w+/-])(?![\dA-Fa-f]{64})(${FULL_LINE})[\t\r\n]{1,2}(?=[\w+/-])`);
const WRAPPED_LINES = new RegExp(WRAPPED_LINE, 'g');

const UNWRAPPERS: Record<string, Unwrapper> = {
  'the backslashes of JSON and CEF': {
    sign: /\\(?:[/=]|u00|x[2-7]|[nrt][\da-fA-F]{32})/,
    unwrap: (text) => [withoutBackslashes(text)],
  },
  'the entities of XML and HTML': { sign: /&(?:amp|quot|#\w{1,7});/, unwrap: (text) => [decodeEntities(text)] },
  'percent-encoding, as in Safe Links': { sign: /%(?:2[05fF]|3[aAdD])/, unwrap: percentDecoded },
  colours: { sign: COLOUR, unwrap: withoutColours },
  'the lines of Base64': { sign: WRAPPED_LINE, unwrap: (text) => [text.replace(WRAPPED_LINES, '$1')] },
  defanging: { sign: DEFANGED, unwrap: (text) => [refang(text)] },
  'control characters that a forwarder has escaped': { sign: ESCAPED_CONTROL, unwrap: (text) => [withoutEscapedControls(text)] },
  'URL Defense, version 2': wrappedIn(/[?&]u=(https?-3A__[\w.-]+)/, (_, url = '') =>
    unescape(url.replaceAll('-', '%').replaceAll('_', '/')),
  ),
  'URL Defense, version 3': wrappedIn(/\/v3\/__((?:https?|ftp):\S{1,8192}?)__;([\w-]*)/, (_, url = '', moved = '') =>
    withMovedCharacters(url.replace(/:\/+/, '://'), moved),
  ),
};

const SIGNS = Object.values(UNWRAPPERS).map(({ sign }) => sign.source);
const ANY_SIGN = new RegExp(SIGNS.join('|'));

/** The texts in the next layer of this one. */
export function unwrap(text: string): string[] {
  const unwrappers = ANY_SIGN.test(text) ? Object.values(UNWRAPPERS).filter(({ sign }) => sign.test(text)) : [];
  return unwrappers.flatMap((unwrapper) => unwrapper.unwrap(text)).concat(decodeRuns(text));
}
