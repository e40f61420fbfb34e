// The scan of bytes must lose no match. Each log here is searched with it and without it.
import { hash } from 'node:crypto';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { enrichedWith, hunted, knowing, unfiltered } from '../support/logs.js';
import { samples } from '../support/property.js';

/** A longer search for a difference: SCAN_CASES=20000 npx vitest run test/logs/byte-scan --project embedded */
const CASES = Number(process.env.SCAN_CASES ?? 250);

const HASHES = ['md5', 'sha1', 'sha256'].map((name) => hash(name, 'x'));
const URLS = [
  'http://evil.example/dl/x.bin',
  'http://198.51.100.7/a?b=c%3D',
  'https://xn--bcher-kva.example/x',
  'http://[2001:db8::7]/x',
];
const LISTED = [
  ...HASHES,
  ...URLS,
  'no-good_1.example',
  'пример.рф',
  'xn--e1afmkfd.example',
  '203.0.113.64/26',
  '2001:db8:5::/48',
  '192.0.2.9',
];
const ODD_URLS = ['http://intranet/x', 'http://a!b.odd.example/x', 'http://a:b:c/xyzzy'];
const KNOWN = [knowing(...LISTED), knowing(...LISTED, ...ODD_URLS.map((value) => ({ type: 'url', value })))];

const SAME_HOSTS = [
  ...['evil.example', 'EVIL.Example.', 'evil..example', 'ｅvil.example', 'evil。example', 'ev\u200bil.example', 'ev\til.example'],
  ...['%65vil.example', 'evil%2Eexample', 'evil[.]example', 'evil (dot) example', 'ev%09il.example', 'me@evil.example:80'],
].map((host) => [host, '/dl/x.bin']);
const SAME_ADDRESSES = ['198.51.100.7', '3325256711', '0xC6336407', '0306.063.0144.07', '198.51.25607', '198.0x336407'].map(
  (host) => [host, '/a?b=c%3D'],
);
const OTHERS = ['bücher.example', 'BÜCHER.example', '[2001:DB8:0::7]', 'intranet', 'a!b.odd.example', 'good.example'];
const split = fc.constantFrom(...SAME_HOSTS, ...SAME_ADDRESSES, ...OTHERS.map((host) => [host, '/x']), ['a:b:c', '/xyzzy']);

const HOSTS = [
  ...[
    'no-good_1.example',
    'WWW.no-good_1.example.',
    'ann@no-good_1.example',
    '(3)www(9)no-good_1(7)example(0)',
    'пример.example',
    'пример.рф',
  ],
  ...[
    '\\\\no-good_1.example\\share',
    'a.пример。example',
    '203.0.113.70',
    '203.000.113.070',
    '10.0.0.1-203.0.113.70',
    '192.0.2.9:80',
  ],
  ...[
    '10.0.0.1.80 > 192.0.2.9.443:',
    '192[.]0[.]2[.]9',
    '::ffff:192.0.2.9',
    '::ffff:c000:209',
    '2001:db8:5::1',
    '[2001:db8:5::1]:443',
  ],
  ...[
    'outside:2001:db8:5:1:2:3:4:5/443',
    '2001[:]db8[:]5[:][:]1',
    'tcp://0xc0000209',
    'tcp://0300.0.2.011:1',
    '192.0.2.10',
    'fine.example',
  ],
];

const inBase64 = (digits, name = 'base64') => Buffer.from(digits, 'hex').toString(name);
const HASH_SPELLINGS = [
  (digits) => digits,
  (digits) => `0x${digits.toUpperCase()}`,
  (digits) => `\\x${digits}`,
  (digits) => `sha256${digits}`,
  (digits) => `0000${digits}`,
  (digits) => digits.padStart(64, '0'),
  (digits) => digits.padEnd(64, '0'),
  ...[' ', ':', '-'].map((between) => (digits) => digits.match(/../g).join(between)),
  (digits) => digits.match(/.{8}/g).join(' '),
  (digits) => `${digits.slice(0, 9)}\n${digits.slice(9)}`,
  (digits) => `${digits.slice(0, 9)}\u200b${digits.slice(9, 20)} ${digits.slice(20)}`,
  inBase64,
  (digits) => `sha256-${inBase64(digits, 'base64url')}`,
  (digits) => hash('sha1', digits),
];

const value = fc.oneof(
  fc.tuple(fc.constantFrom('http://', 'https://', 'hxxp://', '', '//'), split).map(([scheme, parts]) => scheme + parts.join('')),
  fc.constantFrom(...HOSTS),
  fc.tuple(fc.constantFrom(...HASH_SPELLINGS), fc.constantFrom(...HASHES)).map(([spell, digits]) => spell(digits)),
);

const bytesOf = (text) => Buffer.from(text).toString('latin1');
const hex = (code, digits) => code.toString(16).padStart(digits, '0');

/** Each gets a text, and a number that says which of its characters to escape. */
const each = (escape) => (text, pick) =>
  text.replace(/[^]/g, (one, at) => (/[^ -~]/.test(one) || (pick >> (at % 24)) % 4 !== 0 ? one : escape(one.charCodeAt(0))));

const WRAPPERS = [
  (text) => `curl -s ${text} -o out`,
  (text) => `https://safelinks.example/?url=${encodeURIComponent(text)}&data=1`,
  (text) =>
    `https://urldefense.example/v2/url?u=${encodeURIComponent(text).replaceAll('-', '%2D').replaceAll('%2F', '_').replaceAll('%', '-')}&d=1`,
  (text) => `https://urldefense.example/v3/__${text.replace('.', '*')}__;Lg!!Ab$`,
  (text) => JSON.stringify({ inner: text }).replaceAll('/', '\\/'),
  (text) => `a=1 b=${JSON.stringify(text)}`,
  (text) => `LEEF:2.0|V|P|1|2|_|a=1_b=${text}_c=2`,
  ...['base64', 'base64url', 'hex'].map((name) => (text, pick) => Buffer.from(' '.repeat(pick % 3) + text).toString(name)),
  (text) => `-enc ${Buffer.from(text, 'utf16le').toString('base64')}`,
  (text) => Buffer.from(`sh\0-c\0${text}`).toString('hex').toUpperCase(),
  ...['\t', '\n', '\b', '\f', '#011', '\\t', '\\011', '^I', '<009>', '\\x09', '%20', '“', '→', '&quot;'].map(
    (gap) => (text) => `one${gap}${text}${gap}2`,
  ),
  (text, pick) => `one\x1b[1;31m${text.slice(0, pick % 12)}\x1b[m\x1b[K${text.slice(pick % 12)}#033[0m`,
  ...['...done', '.--a', '->a', '7'].map((end) => (text) => `to...${text}${end}`),
  (text, pick) => btoa(`${' '.repeat(40 + (pick % 17))}${bytesOf(text)}`).replace(/.{76}/g, '$&\n'),
  (text) => `one^[[1m${text}^[[0mtwo`,
  each((code) => `%${hex(code, 2)}`),
  each((code) => `\\u${hex(code, 4)}`),
  each((code) => `\\x${hex(code, 2)}`),
  each((code) => `&#${code};`),
];

const wrapped = fc
  .tuple(value, fc.array(fc.tuple(fc.constantFrom(...WRAPPERS), fc.nat(2 ** 30)), { maxLength: 3, size: 'max' }), fc.nat(3))
  .map(([text, wrappers, most]) => wrappers.slice(0, most).reduce((inner, [wrap, pick]) => wrap(inner, pick), text));

const harmless = fc.constantFrom(
  '',
  'plain words',
  'C:\\temp\\new.txt',
  '5" disk',
  'a,\nb',
  ',',
  '"',
  'http://good.example/a%20b',
);

const event = fc.oneof(
  { weight: 3, arbitrary: fc.tuple(wrapped, harmless).map(([url, note]) => ({ host: 'h', uri: '-', url, note })) },
  split.map(([host, uri]) => ({ host, uri, url: '', note: 'n' })),
  { weight: 2, arbitrary: harmless.map((note) => ({ host: 'good.example', uri: '/', url: '', note })) },
);

const oneLine = (text) => text.replace(/\n/g, ' ');
const lines = (head, write) => (events, ending) => [...head, ...events.map(write), ''].join(ending);
const pairs = (head, between, cell) =>
  lines(
    [],
    (one) =>
      head +
      Object.entries(one)
        .map(([name, text]) => `${name}=${cell(text)}`)
        .join(between),
  );
const table = (head, between, cell) => lines(head, (one) => Object.values(one).map(cell).join(between));
const csvCell = (text) => `"${text.replaceAll('"', '""')}"`;
const inAscii = (json) => json.replace(/[^\n -~]|[&<>]/g, (one) => `\\u${hex(one.charCodeAt(0), 4)}`).replaceAll('/', '\\/');
const zeekCell = (text) => bytesOf(text).replace(/[^ -[\]-~]/g, (byte) => `\\x${hex(byte.charCodeAt(0), 2)}`) || '-';
const xmlData = ([name, text]) =>
  `<Data Name='${name}'>${text.replace(/[<&\u0100-\uffff]/g, (one) => `&#${one.charCodeAt(0)};`)}</Data>`;

const LOGS = [
  ['ndjson', lines([], (one) => JSON.stringify(one))],
  ['ndjson', lines([], (one) => `${inAscii(JSON.stringify(one))},`)],
  ['json', (events) => JSON.stringify({ results: events })],
  ['json', (events) => inAscii(JSON.stringify(events, null, 1))],
  ['json', lines([], (one) => JSON.stringify(one, null, 1))],
  ['csv', table(['host,uri,url,note'], ',', csvCell)],
  ['csv', table(['Export', 'host;uri;url;note'], ';', (text) => (/^"|[;\n]/.test(text) ? csvCell(text) : text))],
  ['zeek', table(['#separator \\x09', '#fields\thost\turi\turl\tnote'], '\t', zeekCell)],
  ['w3c', table(['#Fields: cs-host cs-uri-stem url note'], ' ', (text) => csvCell(oneLine(text)))],
  ['cef', pairs('CEF:0|V|P|1|2|n|3|', ' ', (text) => text.replace(/[\\=]/g, '\\$&').replaceAll('\n', '\\n'))],
  ['leef', pairs('LEEF:1.0|V|P|1|2|', '#011', oneLine)],
  ['leef', pairs('LEEF:2.0|V|P|1|2|x5F|', '_', oneLine)],
  ['kv', pairs('', ' ', JSON.stringify)],
  ['xml', lines(['<Events>'], (one) => `<Event><EventData>${Object.entries(one).map(xmlData).join('\n')}</EventData></Event>`)],
  ['lines', table([], ' ', oneLine)],
];

const search = fc.record({
  known: fc.constantFrom(...KNOWN),
  log: fc.tuple(
    fc.constantFrom(...LOGS),
    fc.array(event, { minLength: 8, maxLength: 16 }),
    fc.constantFrom('\n', '\n', '\r\n', '\r'),
  ),
  sizes: fc.oneof(fc.constant([65_536]), fc.array(fc.integer({ min: 20, max: 700 }), { minLength: 1 })),
  fields: fc.constantFrom([], [], ['url', 'uri']),
  match: fc.constantFrom('exact', 'near', 'host'),
  onlyMatches: fc.boolean(),
  parsesAll: fc.constantFrom(false, false, false, true),
});

test('a search that scans the bytes finds what one that parses every event does, in any format, spelling and wrapping', async () => {
  const total = { events: 0, matched: 0, scanned: 0 };
  for (const { known, log: given, sizes, onlyMatches, ...options } of samples(search, CASES)) {
    const [[format, write], events, ending] = given;
    const log = write(events, ending);
    const run = async (one) => {
      const { rows, events, matched, scanned, unparsed } = await hunted(one, { ...options, format, log, sizes });
      const { text } = await enrichedWith(one, log, { ...options, format, onlyMatches });
      return { scanned, found: { rows, events, matched, text, unparsed: options.parsesAll && unparsed } };
    };
    const [quick, full] = [await run(known), await run(unfiltered(known))];
    expect(quick.found, `${JSON.stringify(options)}\n${log}`).toEqual(full.found);
    expect(full.scanned).toBe(0);
    for (const name of Object.keys(total)) total[name] += quick.found[name] ?? quick[name];
  }
  expect(total.matched / total.events).toBeGreaterThan(0.25);
  expect(total.scanned / total.events).toBeGreaterThan(0.15);
});

test('ordinary events are only scanned, whatever escapes and long words they have', async () => {
  const notes = [
    'C:\\Users\\name\\x64\\report.txt',
    'https://good.example/a?q=caf%C3%A9%20au%20lait&next=https%3A%2F%2Fother.example%2F',
    'Grüße aus Köln. 你好。',
    `${hash('sha256', 'y')} ${inBase64(hash('sha256', 'y'))} ${Buffer.from('a harmless command line').toString('base64')}`,
    '10.0.0.1 fe80::1 2001:db8:6::1 00:11:22:33:44:55 1796292000.25 arn:aws:iam::123456789012:root',
    'one#011two (3)www(4)good(7)example(0) &#233;',
  ];
  const log = notes.map((note) => `${inAscii(JSON.stringify({ note }))}\n${JSON.stringify({ note })}\n`).join('');
  expect(await hunted(KNOWN[0], { log })).toMatchObject({ events: 12, scanned: 12 });
  expect(await hunted(KNOWN[0], { log, parsesAll: true })).toMatchObject({ events: 12, scanned: 0 });
});
