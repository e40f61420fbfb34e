import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { withFeed } from './support/feed.js';
import { start } from './support/process.js';
import { expectCount, query, settle, withDeployment } from './support/stack.js';

/** Resolves to a Python that has dlt. */
export function installDlt(directory) {
  const python = join(directory, 'dlt/bin/python');
  const quietly = { stdio: ['ignore', process.stderr, process.stderr] };
  execFileSync('python3', ['-m', 'venv', join(directory, 'dlt')], quietly);
  execFileSync(
    python,
    ['-m', 'pip', 'install', '--quiet', '--disable-pip-version-check', '-r', 'bench/dlt/requirements.txt'],
    quietly,
  );
  return python;
}

/** Those that our own table has for lookups. The hashes get the same collation, too. */
async function lookupIndexes(url) {
  const indexes = await query(
    url,
    "SELECT indexdef FROM pg_indexes WHERE tablename = 'detections' AND indexdef !~ 'UNIQUE|observed_at'",
  );
  const collations = ['sha1', 'sha256', 'md5'].map((hash) => `ALTER TABLE dlt.detections ALTER ${hash} TYPE text COLLATE "C"`);
  return [...collations, ...indexes.map(({ indexdef }) => indexdef.replace('threatweir.', 'dlt.'))].join(';');
}

export function loadWithDlt(python, mode, stores, feed) {
  return withFeed(feed, ({ cloud, sources: { family_feed } }) =>
    withDeployment({}, async ({ url }) => {
      const args = [mode, stores, url, await lookupIndexes(url), cloud.url, family_feed.start, ...family_feed.families];
      await settle();
      const { output } = await start(['bench/dlt/load.py', ...args], { program: python }).ended;
      expectCount("rows in dlt's table", (await query(url, 'SELECT count(*) FROM dlt.detections'))[0].count, feed.count);
      if (stores === 'both') expectCount("rows in dlt's files", /^parquet=(.*)/m.exec(output)[1], feed.count);
      const seconds = Number(/^seconds=(.*)/m.exec(output)[1]);
      return { seconds, rate: feed.count / seconds };
    }),
  );
}
