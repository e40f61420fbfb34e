// Made-up logs of web requests and of processes, in several formats.
import { hash } from 'node:crypto';
import { closeSync, openSync, writeSync } from 'node:fs';

const AGENTS = [
  'Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/141.0.0.0 Safari/537.36',
  'Microsoft-CryptoAPI/10.0',
  'curl/8.5.0',
];

/** A number that looks random, and is the same in every run. */
const scrambled = (number) => Math.imul(number ^ (number >>> 13), 0x2c1b3c6d) >>> 4;

/** The values other than hashes that are listed as bad: `count` URLs, as many domains, and a tenth as many ranges. */
export const listedValues = (count) => ({
  url: Array.from({ length: count }, (_, number) => `http://files${number}.bad.example/get/${number}.exe?id=a%20${number}`),
  domain: Array.from({ length: count }, (_, number) => `phish-${number}.example`),
  range: Array.from({ length: count / 10 }, (_, number) => `45.${number >> 8}.${number & 255}.0/24`),
});

/** A download. One in five has percent-encoding, and one in `oneIn` has one of the values in `bad`, of each type in turn. */
export function download(number, bad, oneIn) {
  const random = scrambled(number);
  const event = {
    ts: new Date(1_767_225_600_000 + number * 37).toISOString(),
    src: `10.0.${number % 250}.${number % 199}`,
    dst: `${100 + (random % 20)}.${(random >> 5) & 255}.${(random >> 13) & 255}.${number % 254}`,
    user: `person${number % 700}`,
    method: 'GET',
    host: `www.site${random % 20_000}.example`,
    uri: `/downloads/${number}.zip${number % 5 === 1 ? `?q=quarterly%20report%2C%20${random}&next=%2Fhome%2Ffiles` : ''}`,
    status: '200',
    bytes: String(random % 90_000),
    agent: AGENTS[random % AGENTS.length],
    sha256: hash('sha256', `clean/${number}`),
  };
  if (number % oneIn !== oneIn - 1) return event;
  const turn = Math.floor(number / oneIn);
  const [type, values] = Object.entries(bad)[turn % Object.keys(bad).length];
  const value = values[scrambled(turn) % values.length];
  const marked = {
    hash: () => ({ sha256: value }),
    url: () => ({ host: new URL(value).host, uri: value.replace(/^.*?\.example/, '') }),
    domain: () => ({ host: `login.${value}` }),
    range: () => ({ dst: value.replace('0/24', number % 254) }),
  };
  return { ...event, ...marked[type]() };
}

/** Process starts and proxy requests in turn, as Elastic's agents write them. No hash or URL comes twice. */
export function ecsEvent(number, sha256 = hash('sha256', `clean/${number}`)) {
  const common = {
    '@timestamp': new Date(1_767_225_600_000 + number * 37).toISOString(),
    host: { name: `desk-${number % 900}`, ip: `10.0.${number % 250}.${number % 199}` },
    user: { name: `person${number % 700}` },
  };
  const started = () => ({
    event: { category: 'process', action: 'start' },
    process: { pid: number % 65_536, name: 'tool.exe', command_line: `"C:\\Tools\\tool.exe" --job ${number}`, hash: { sha256 } },
  });
  const requested = () => ({
    event: { category: 'web', action: 'allowed' },
    url: { full: `https://www.site${number % 20_000}.example/articles/${number}?from=search` },
    http: { method: 'GET', status_code: 200, bytes: number % 90_000, user_agent: 'Mozilla/5.0 (Windows NT 10.0; Win64; x64)' },
  });
  return { ...common, ...(number % 2 === 0 ? started() : requested()) };
}

const NAMES = Object.keys(download(0, {}, 2));
const quoted = (value) => (/[ ,]/.test(value) ? `"${value}"` : value);
const row =
  (between, cell = String) =>
  (event) =>
    `${Object.values(event).map(cell).join(between)}\n`;
const pairs =
  (head, between, cell = String) =>
  (event) =>
    `${head}${Object.entries(event)
      .map(([name, value]) => `${name}=${cell(value)}`)
      .join(between)}\n`;
const data = (event) =>
  Object.entries(event).map(([name, value]) => `<Data Name='${name}'>${value.replaceAll('&', '&amp;')}</Data>`);

/** What comes before the events, each event, and what comes after them. */
export const FORMATS = {
  ndjson: ['', (event) => `${JSON.stringify(event)}\n`],
  json: ['[', (event, number) => `${number > 0 ? ',' : ''}${JSON.stringify(event)}`, ']'],
  csv: [`${NAMES}\n`, row(',', quoted)],
  zeek: [`#separator \\x09\n#fields\t${NAMES.join('\t')}\n`, row('\t')],
  w3c: [`#Fields: ${NAMES.join(' ')}\n`, row(' ', (value) => value.replaceAll(' ', '+'))],
  cef: ['', pairs('CEF:0|Example|Proxy|1|100|Download|3|', ' ', (value) => value.replaceAll('=', '\\='))],
  leef: ['', pairs('LEEF:1.0|Example|Proxy|1|100|', '\t')],
  kv: ['', pairs('', ' ', quoted)],
  xml: ['<Events>', (event) => `<Event><EventData>${data(event).join('')}</EventData></Event>\n`, '</Events>'],
  lines: [
    '',
    ({ ts, src, dst, host, uri, agent, sha256 }) => `${ts} ${src} ${dst} GET http://${host}${uri} 200 ${sha256} "${agent}"\n`,
  ],
};

/** Writes events, a thousand at a time, until the log has at least `bytes`. Returns how many it has. */
export function writeLog(path, format, bytes, eventOf) {
  const [head, write, tail = ''] = FORMATS[format];
  const file = openSync(path, 'w');
  let events = 0;
  for (let written = writeSync(file, head); written < bytes; events += 1000)
    written += writeSync(
      file,
      Array.from({ length: 1000 }, (_, index) => write(eventOf(events + index), events + index)).join(''),
    );
  writeSync(file, tail);
  closeSync(file);
  return events;
}
