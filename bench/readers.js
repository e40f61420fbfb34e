import { closeSync, openSync, rmSync } from 'node:fs';
import { devNull } from 'node:os';
import { join } from 'node:path';
import { sideBySide } from './support/figures.js';
import { download, FORMATS, writeLog } from './support/logs.js';
import { query } from './support/stack.js';

/** Each reader's events a second, and how the memory grows on a log of ten times the size. `deployment` holds the detections. */
export async function measureReaders({ runs, directory, count }, deployment) {
  const rows = await query(
    deployment.url,
    'SELECT sha256 FROM threatweir.detections WHERE sha256 IS NOT NULL ORDER BY sha1 LIMIT 1000',
  );
  const bad = { hash: rows.map(({ sha256 }) => sha256) };
  const log = join(directory, 'log');

  async function measure(format, bytes) {
    const events = writeLog(log, format, bytes, (number) => download(number, bad, 100));
    const stdout = openSync(devNull, 'w');
    const { seconds, megabytes, output } = await deployment
      .start(['enrich', log], { stdout })
      .ended.finally(() => closeSync(stdout));
    rmSync(log);
    const wanted = `${events} events: ${events / 100} matched, 0 did not parse. Read as ${format};`;
    if (!output.includes(wanted)) throw new Error(`enrich should have said "${wanted}", and said: ${output}`);
    return { rate: events / seconds, megabytes };
  }

  const usual = count * 100;
  const medians = await sideBySide(runs, {
    ...Object.fromEntries(Object.keys(FORMATS).map((format) => [format, () => measure(format, usual)])),
    ndjson_10x: () => measure('ndjson', 10 * usual),
    json_10x: () => measure('json', 10 * usual),
  });
  return {
    ...Object.fromEntries(Object.keys(FORMATS).map((format) => [`${format}_events_per_second`, medians[format].rate])),
    ndjson_memory_at_10x: medians.ndjson_10x.megabytes / medians.ndjson.megabytes,
    json_memory_at_10x: medians.json_10x.megabytes / medians.json.megabytes,
    medians,
  };
}
