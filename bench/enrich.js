import { hash } from 'node:crypto';
import { appendFileSync, closeSync, createReadStream, openSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { sideBySide } from './support/figures.js';
import { start } from './support/process.js';
import { expectCount, query } from './support/stack.js';

/** Process starts and proxy requests in turn. No hash or URL comes twice, so that each line needs a lookup. */
function logLine(number, sha256 = hash('sha256', `clean/${number}`)) {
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
  return `${JSON.stringify({ ...common, ...(number % 2 === 0 ? started() : requested()) })}\n`;
}

async function writeLog(file, count, url) {
  const known = await query(
    url,
    `SELECT sha256 FROM threatweir.detections WHERE sha256 IS NOT NULL ORDER BY sha1 LIMIT ${count / 100}`,
  );
  writeFileSync(file, '');
  for (const [index, { sha256 }] of known.entries()) {
    const hundred = Array.from({ length: 100 }, (_, place) => logLine(index * 100 + place, place === 50 ? sha256 : undefined));
    appendFileSync(file, hundred.join(''));
  }
}

/** `deployment` holds the detections. */
export async function measureEnrich({ runs, directory, count }, deployment) {
  const [log, output] = [join(directory, 'log.ndjson'), join(directory, 'output.ndjson')];
  await writeLog(log, count, deployment.url);
  async function measure(begin, matches) {
    const stdout = openSync(output, 'w');
    const { seconds, megabytes, cpu } = await begin({ stdout }).ended.finally(() => closeSync(stdout));
    let [lines, enriched] = [0, 0];
    for await (const line of createInterface({ input: createReadStream(output) })) {
      lines++;
      if (line.includes('"enrichments"')) enriched++;
    }
    expectCount('lines', lines, count);
    expectCount('enriched lines', enriched, matches);
    return { seconds, rate: count / seconds, megabytes, cpu };
  }
  return sideBySide(runs, {
    enrich: () => measure((options) => deployment.start(['enrich', log], options), count / 100),
    parse: () => measure((options) => start(['bench/programs/parse-and-print.js', log], options), 0),
  });
}
