// Finds HTTP requests in a text: a raw one with its headers, or the request line in an access log.
import { matchesOf } from '../../core/sticky.js';

export interface Request {
  /** With its query. */
  path: string;
  /** The hosts that the text gives for it. */
  hosts: string[];
}

const LABELS = String.raw`(?:[\w-]{1,63}\.){0,126}`;
const PORT = String.raw`(?::\d{1,5})?`;
const AUTHORITY = String.raw`((?:\[[\da-f:.]{2,45}\]|${LABELS}[\w-]{1,63}\.?)${PORT})(?![\w.-])`;

/** A line break, as JSON, a forwarder, Zeek or percent-encoding has escaped it. */
const ESCAPED_BREAK = String.raw`\\[nr]|#01[25]|\\x0[ad]|%0[ad]`;

const METHODS = 'GET|POST|HEAD|PUT|DELETE|OPTIONS|PATCH|PROPFIND';

/** A log may leave out the version, put the host before the path, or have decoded the path's spaces. */
const REQUEST_LINE = new RegExp(
  String.raw`(?:${METHODS})(?<=(?:^|\W|${ESCAPED_BREAK})[A-Z]{3,8}) (?:${AUTHORITY} )?(/[^\s"]*(?:(?: [^\s"/][^\s"]*){1,8}?(?= HTTP/))??)(?= HTTP/| [1-5]\d\d(?!\S)|"|$)`,
  'g',
);

const DOTTED = String.raw`((?:[\w-]{1,63}\.){1,126}[\w-]{1,63}${PORT})`;

/** What may stand between a host and its path: white space and punctuation, the end of an element, and the path's label. */
const BETWEEN = String.raw`(?:</\w{1,20}>)?[\s"'\\,;:|<>[\]]{1,20}(?:[a-z_]{0,20}(?:ur[il]|path)[\s"'\\:=>]{1,8})?`;

/** A path may simply follow its host, as in a table without a header. This looks backwards, since slashes are far rarer than words. */
const SIDE_BY_SIDE = new RegExp(String.raw`/(?<=(?<![\w.@/\\-])${DOTTED}${BETWEEN}/)(?!/)(?<!<.)[^\s"<>]*`, 'gi');

/** A quick check that every text with a request passes, and that a URL alone does not. */
const SIGN = /[\s"'>|,;]\/|\d:\//;

const HOST = String.raw`(?:(?:x-forwarded-|x-original-)?host|:authority)`;
const GAP = String.raw`[\s"'\\:=,[]{1,8}`;

/** The header as a line, and as a name and a value in either order. */
const HOST_HEADER = new RegExp(
  [
    String.raw`(?<=^|[\s"'{[,;|]|name=|${ESCAPED_BREAK})${HOST}(?:${GAP}values?${GAP}?|\\?["']\s?[:,][\s"'\\[]{1,4}?|:[ "\\]{0,3})(?!values?\b)${AUTHORITY}`,
    String.raw`\{[\s"'\\]{0,3}value${GAP}?${AUTHORITY}${GAP}(?:name|key)${GAP}?${HOST}(?![\w-])`,
  ].join('|'),
  'gi',
);

/** The places where an access log has the requested host even if that is an address. */
const KNOWN_PLACES = [
  // Apache's `vhost_combined` begins with it.
  /(?:^|: )((?:[\w.-]{1,253}|\[[\da-f:]{2,45}\]):\d{1,5}) [\w.:-]{1,253} \S{1,99} \S{1,99} \[/i,
  // Envoy has it after the request's id.
  new RegExp(String.raw`"[\da-f]{8}-[\da-f-]{27}" "${AUTHORITY}" "`, 'i'),
];

/** The places where an access log has a name that is not the requested host. */
const OTHER_NAMES = new RegExp(
  [
    // The client and the user stand before the time, and the referrer after the status and the size.
    String.raw`(?<![^ ])\S{1,253} (?:-|\w{1,99}) \S{1,99} \[(?=\d)`,
    String.raw`" \d{3} [\d-]{1,20} "[^"]{0,300}"`,
    // A syslog header names the sensor.
    String.raw`^<\d{1,3}>1 \S{1,40} \S{1,253}|(?<=:\d\d\S{0,20} )\S{1,253}(?= [\w./-]{1,48}(?:\[\d{1,10}\])?: )`,
    // The value of a key belongs to that key.
    String.raw`(?:=|\w"?: ?(?=")|\b(?:refer+er|client|from|user):? )"?[\w.-]{1,253}(?![\w.-])`,
  ].join('|'),
  'gi',
);

const NAME_ALONE = new RegExp(String.raw`(?<![^\s"{|])(?:[\w-]{1,63}\.){1,126}[a-z][\w-]{1,62}${PORT}(?![^\s"}|])`, 'gi');

const ONE_HOST = new RegExp(`^${DOTTED}$`);

/** A path is joined to this many of the values beside it. */
const MOST_BESIDE = 8;

/** The first of these values that are hosts. In a row without a header, or below another's, any may be that of a path. */
export const hostsAmong = (values: string[]): string[] => values.filter((value) => ONE_HOST.test(value)).slice(0, MOST_BESIDE);

/** The values of `Host` and of its like among some headers. */
export const hostHeaders = (text: string): string[] =>
  /host|authority/i.test(text) ? matchesOf(HOST_HEADER, text).map(([, first, second]) => first ?? second ?? '') : [];

/** Each server puts the host elsewhere in its access log, so any name counts that stands alone and is not known to be another's. */
function hostsOfAccessLine(line: string): string[] {
  const known = KNOWN_PLACES.flatMap((place) => place.exec(line)?.[1] ?? []);
  return known.length > 0 || line.search(NAME_ALONE) < 0 ? known : (line.replace(OTHER_NAMES, ' ').match(NAME_ALONE) ?? []);
}

/** The requests for a path in a text. One for a whole URL needs no joining, and is left out. */
export function requestsIn(text: string): Request[] {
  if (!SIGN.test(text)) return [];
  const lines = matchesOf(REQUEST_LINE, text);
  if (lines.length === 0)
    return matchesOf(SIDE_BY_SIDE, text).flatMap(({ 0: word, 1: host = '' }) =>
      [...new Set([word, word.replace(/['|;,\]].*/, '')])].map((path) => ({ path, hosts: [host] })),
    );
  return lines.map(({ 0: line, 1: host, 2: path = '', index }, number) => {
    if (host) return { path, hosts: [host] };
    const after = text.slice(index + line.length, lines[number + 1]?.index);
    const hosts = hostHeaders(after);
    if (hosts.length > 0 || lines.length > 1) return { path, hosts };
    const before = text.slice(0, index);
    return { path, hosts: before ? hostsOfAccessLine(before + after) : [] };
  });
}
