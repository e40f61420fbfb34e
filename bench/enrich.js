import { appendFileSync, closeSync, createReadStream, openSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { sideBySide } from './support/figures.js';
import { ecsEvent } from './support/logs.js';
import { start } from './support/process.js';
import { expectCount, query } from './support/stack.js';

async function writeLog(file, count, url) {
  const known = await query(
    url,
    `SELECT sha256 FROM threatweir.detections WHERE sha256 IS NOT NULL ORDER BY sha1 LIMIT ${count / 100}`,
  );
  writeFileSync(file, '');
  for (const [index, { sha256 }] of known.entries()) {
    const hundred = Array.from(
      { length: 100 },
      (_, place) => `${JSON.stringify(ecsEvent(index * 100 + place, place === 50 ? sha256 : undefined))}\n`,
    );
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
