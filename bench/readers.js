import { appendFileSync, closeSync, openSync, rmSync, writeFileSync } from 'node:fs';
import { devNull } from 'node:os';
import { join } from 'node:path';
import { hash } from 'node:crypto';
import { sideBySide } from './support/figures.js';
import { query } from './support/stack.js';

/** A download, with a URL in two fields and a hash. Neither comes twice, except that one hash in 100 is a known one. */
const eventOf = (number, known) => ({
  ts: new Date(1_767_225_600_000 + number * 37).toISOString(),
  src: `10.0.${number % 250}.${number % 199}`,
  user: `person${number % 700}`,
  host: `www.site${number % 20_000}.example`,
  uri: `/downloads/${number}.zip`,
  status: '200',
  sha256: number % 100 === 50 ? known[Math.floor(number / 100) % known.length] : hash('sha256', `clean/${number}`),
});

const NAMES = Object.keys(eventOf(0));
const row = (between) => (event) => `${Object.values(event).join(between)}\n`;
const pairs = (head, between) => (event) =>
  `${head}${Object.entries(event)
    .map((pair) => pair.join('='))
    .join(between)}\n`;
const data = (event) => Object.entries(event).map(([name, value]) => `<Data Name='${name}'>${value}</Data>`);

/** What comes before the events, each event, and what comes after them. */
const FORMATS = {
  ndjson: ['', (event) => `${JSON.stringify(event)}\n`],
  json: ['[', (event, number) => `${number > 0 ? ',' : ''}${JSON.stringify(event)}`, ']'],
  csv: [`${NAMES}\n`, row(',')],
  zeek: [`#separator \\x09\n#fields\t${NAMES.join('\t')}\n`, row('\t')],
  w3c: [`#Fields: ${NAMES.join(' ')}\n`, row(' ')],
  cef: ['', pairs('CEF:0|Example|Proxy|1|100|Download|3|', ' ')],
  leef: ['', pairs('LEEF:1.0|Example|Proxy|1|100|', '\t')],
  kv: ['', pairs('', ' ')],
  xml: ['<Events>', (event) => `<Event><EventData>${data(event).join('')}</EventData></Event>\n`, '</Events>'],
  lines: ['', ({ ts, src, user, host, uri, sha256 }) => `${ts} ${src} ${user} GET http://${host}${uri} 200 ${sha256}\n`],
};

/** Each reader's events a second, and how the memory grows on a log of ten times the size. `deployment` holds the detections. */
export async function measureReaders({ runs, directory, count }, deployment) {
  const rows = await query(
    deployment.url,
    'SELECT sha256 FROM threatweir.detections WHERE sha256 IS NOT NULL ORDER BY sha1 LIMIT 1000',
  );
  const known = rows.map(({ sha256 }) => sha256);
  const log = join(directory, 'log');

  async function measure(format, events) {
    const [head, write, tail = ''] = FORMATS[format];
    writeFileSync(log, head);
    for (let from = 0; from < events; from += 100)
      appendFileSync(log, Array.from({ length: 100 }, (_, index) => write(eventOf(from + index, known), from + index)).join(''));
    appendFileSync(log, tail);
    const stdout = openSync(devNull, 'w');
    const { seconds, megabytes, output } = await deployment
      .start(['enrich', log], { stdout })
      .ended.finally(() => closeSync(stdout));
    rmSync(log);
    const wanted = `: ${events / 100} matched, 0 did not parse. Read as ${format}; looked up ${events} hashes and ${events} URLs.`;
    if (!output.includes(wanted)) throw new Error(`enrich should have said "${wanted}", and said: ${output}`);
    return { rate: events / seconds, megabytes };
  }

  const usual = count / 10;
  const medians = await sideBySide(runs, {
    ...Object.fromEntries(Object.keys(FORMATS).map((format) => [format, () => measure(format, usual)])),
    ndjson_10x: () => measure('ndjson', count),
    json_10x: () => measure('json', count),
  });
  return {
    ...Object.fromEntries(Object.keys(FORMATS).map((format) => [`${format}_events_per_second`, medians[format].rate])),
    ndjson_memory_at_10x: medians.ndjson_10x.megabytes / medians.ndjson.megabytes,
    json_memory_at_10x: medians.json_10x.megabytes / medians.json.megabytes,
    medians,
  };
}
