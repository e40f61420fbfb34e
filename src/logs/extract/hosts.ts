// Finds the host names and addresses in a text: alone, in a mail address, or as the host of a URL.
import { asHost, readAddress } from '../../core/address.js';
import { canonicalise } from '../../core/url-key.js';

export interface Host {
  /** As the log has it. For the host of a URL, it is that URL. */
  text: string;
  /** As a stored URL has it: in lower case and punycode, without a final dot, and in brackets if it is an IPv6 address. */
  form: string;
  place: 'alone' | 'mail' | 'url';
  /** The offsets at which `text` begins, and at which the host does. */
  span: [number, number];
}

const WORD = String.raw`\p{L}\p{N}\p{M}_`;
const QUAD = String.raw`\d{1,3}(?:\.\d{1,3}){3}`;

/** A host does not begin inside a word, a longer name or a path. It may follow a wildcard, or begin a Windows network path. */
const START = String.raw`(?:(?<![${WORD}%\\/-]\.?)|(?<=(?<![\w:.$\\])\\{2,4}))`;
const END = String.raw`(?![${WORD}]|-(?!>)|\.[${WORD}])`;

/** Squid writes the server that it asked after a code and a slash, and Bash connects to a host that is named as a device. */
const AFTER_SLASH = String.raw`(?<=(?:DIRECT|PARENT|ORIGINAL_DST|PINNED|/dev/tcp|/dev/udp)/)`;
const DEVICE = /\/dev\/(?:tcp|udp)\/$/;

/** The two ends of a range or of a connection may have a hyphen between them. */
const IPV4_START = String.raw`(?:${START}|${AFTER_SLASH}|(?<=${QUAD}(?:[:/]\d{1,5})?-))`;

/** The kinds of text that the search stops at. Where several begin at one place, the first counts. */
const TOKENS = {
  authority: String.raw`(?<![\w/.])//(?:[^\s/?#\\"<>,;|]*@)?(?<inUrl>\[[\w:.%]+\]|[${WORD}\p{Cf}%.。．｡-]+)`,
  query: String.raw`\?(?=[\w.-]{1,100}=)`,
  // The third cell of a header of CEF or LEEF is the product's version.
  version: String.raw`(?:CEF|LEEF): ?[\d.]+\|(?:[^|]{0,200}\|){3}`,
  // The debug log of Windows' DNS server writes each label behind its length.
  counted: String.raw`(?:\(\d\d?\)[\w-]{1,63}){2,127}\(0\)`,
  ipv6: String.raw`(?<![\w.])(?=[\dA-Fa-f:]{0,34}::|(?:[\dA-Fa-f]{1,4}:){6})[\dA-Fa-f:]{3,46}(?:\.\d{1,5}){0,4}(?::\d{1,5})?(?![\w:]|\.\d)`,
  name: String.raw`(?:${START}|${AFTER_SLASH})(?:[${WORD}-]{1,63}\.){1,126}\p{L}[${WORD}-]{0,61}[${WORD}]\.?${END}`,
  ipv4: [
    String.raw`${IPV4_START}${QUAD}(?:${END}|(?=-${QUAD}))`,
    // Java writes a slash before an address with a port, and tcpdump a dot before the port.
    String.raw`(?<=/)${QUAD}(?=:\d)`,
    String.raw`(?<= )${QUAD}(?=\.\d{1,5} > )|(?<= > )${QUAD}(?=\.\d{1,5}:)`,
    // So does BSD's netstat, after the protocol and the lengths of two queues.
    String.raw`(?=${QUAD}\.\d{1,5}(?!\S))(?<=(?:tcp|udp)[46]{0,2}(?:\s{1,20}\d{1,10}){2}\s{1,20}(?:\S{1,60}\s{1,30})?)${QUAD}`,
  ].join('|'),
};

const KINDS = Object.keys(TOKENS) as (keyof typeof TOKENS)[];

/** The first part only saves time: it passes over the inside of a word at once. */
const TOKEN = new RegExp(`(?!(?<=\\w)\\w| )(?:${KINDS.map((kind) => `(?<${kind}>${TOKENS[kind]})`).join('|')})`, 'gu');

/** A quick check that every text with a host passes, and that a time or a number does not. */
const SIGN = /\.(?:[^\d\s]|\d+\.\d)|::|(?::[\da-f]+){7}|\/\/|\(0\)/i;

/** Syslog escapes tabs and line breaks. A backslash is taken for that only where it is unlikely to be part of a Windows path. */
const ESCAPED_SPACE = /#01[125]|\\[nrt](?=\d)|(?<=\w\w:)(?:\\[nrt])+/g;

/** What follows the host in a URL, up to where a list or a command may go on. */
const REST_OF_URL = new RegExp(String.raw`(?::\d{1,5})?(?:[/?#](?!${QUAD}:\d)[^\s"'<>,;|^\\\x60()]*)?`, 'y');

/** Firewalls and DNS servers write a port after a slash or a hash sign. */
const PORT = /[/#]\d{1,5}(?![\w/]|\.\w)/y;

/** The rest of a user's name, and any password. A port or `SSL` after the at sign is no host. */
const REST_OF_USER = /[\w.+=%:'-]{0,64}(?:@|\[(?:@|at)\])(?!(?:\d{1,5}|SSL)(?![\w.-]))/iy;

const SCHEME_BEFORE = /[a-z][a-z\d+]*(?::|\[:\])$/i;
const KEY_BEFORE = /(\w+)\.?(?:\\?["']|[ :=>[]){1,5}$/;
const VERSION =
  /(?:(?<!con)versions?(?:[._]?(?:string|number|name|info|full))?|(?<![a-z])(?:(?:app|os|fw|sw)?ver|rv|build|firmware|oid))$/i;
const FILE_NAME = /file[._ ]?name$/i;
const PLAIN_NAME = /^(?:[a-z\d_-]+\.)+[a-z]+$/;

/** A URL inside longer text is shown up to this length. */
const MOST_SHOWN = 2000;

function lengthAt(pattern: RegExp, text: string, at: number): number {
  pattern.lastIndex = at;
  return pattern.test(text) ? pattern.lastIndex - at : 0;
}

/** Whether four numbers are a version or an OID, by the word before them or else by the name of their field. */
function isVersion(before: string, after: string, field: string): boolean {
  // In sshd's log, the word before an address is a user's name.
  if (/^ port \d/.test(after)) return false;
  const key = before ? (KEY_BEFORE.exec(before)?.[1] ?? '') : field;
  return /\bv=$/.test(before) || VERSION.test(key.replace(/(?<=[a-z])(?=[A-Z])/g, '_'));
}

/** Whether a host's `form` is an address. */
export const isAddress = (form: string): boolean => /^\[|\.\d+$/.test(form);

const nameOf = (text: string): string => (PLAIN_NAME.test(text) ? text : canonicalise(`http://${text}/`).host);

function addressOf(text: string): string | undefined {
  // A port or a sentence's colon may follow an IPv6 address that has no brackets.
  const address = readAddress(text) ?? (text.includes(':') ? readAddress(text.replace(/[.:]\d*$/, '')) : undefined);
  return address && asHost(address);
}

/** The hosts in the value of `field`. A URL's path and query hold none, unless they hold another URL. */
export function* hostsIn(value: string, field: string): Generator<Host, void> {
  if (!SIGN.test(value)) return;
  const text = value.replace(ESCAPED_SPACE, ({ length }) => ' '.repeat(length));
  let urlEnd = 0;
  for (let end = 0, token; (TOKEN.lastIndex = end), (token = TOKEN.exec(text));) {
    const { 0: written, index: at, groups: { inUrl, query, version, counted, name, ipv4 } = {} } = token;
    end = at + written.length;
    if (query && at >= urlEnd) urlEnd = at + lengthAt(REST_OF_URL, text, at);
    if (query || version) continue;
    const before = text.slice(Math.max(0, at - 40), at);
    const isInUrl = at < urlEnd;
    if (!inUrl) {
      if (isInUrl && !/^(?::\d+)?\//.test(text.slice(end, end + 7))) continue;
      if (lengthAt(REST_OF_USER, text, end) > 0 || (ipv4 && isVersion(before, text.slice(end, end + 7), field))) continue;
      if (name === text && FILE_NAME.test(field)) continue;
    }
    const named = inUrl ?? name ?? counted?.replace(/\(\d+\)/g, '.').slice(1);
    const form = named ? nameOf(named) : addressOf(written);
    if (!form) continue;

    const hasRest = !isInUrl && ((!!named && !DEVICE.test(before)) || lengthAt(PORT, text, end) === 0);
    if (hasRest) urlEnd = end + lengthAt(REST_OF_URL, text, end);
    if (inUrl || isInUrl || /^(?::\d+)?[/?#]./.test(`${text.slice(end, Math.min(urlEnd, end + 8))} `)) {
      const start = at - ((inUrl && SCHEME_BEFORE.exec(before)?.[0].length) || 0);
      const isWhole = start === 0 && !/\s|[,;|]\w+:\/\//.test(text);
      const url = isWhole ? text : text.slice(start, Math.min(Math.max(end, urlEnd), start + MOST_SHOWN));
      yield { text: url, form, place: 'url', span: [start, end - (inUrl ?? written).length] };
    } else yield { text: written, form, place: before.endsWith('@') ? 'mail' : 'alone', span: [at, at] };
  }
}
