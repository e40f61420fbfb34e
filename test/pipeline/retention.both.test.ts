import { expect, test } from 'vitest';
import { CATALOG } from '../../src/config/catalog.js';
import { configSchema } from '../../src/config/schema.js';
import { applyRetention } from '../../src/pipeline/retention.js';
import { openServices } from '../../src/pipeline/services.js';
import { DirectoryObjects } from '../../src/backends/objects/directory.js';
import { silentLog, temporaryDirectory } from '../support/backends.js';
import { databaseWith, file, pages } from '../support/intel.js';

const count = async (database, from) => (await database.query(`SELECT count(*) FROM ${from}`))[0].count;

const servicesOn = (database, settings) =>
  openServices({
    config: configSchema.parse(settings),
    catalog: CATALOG,
    backends: { database, objects: new DirectoryObjects(temporaryDirectory()), qualify: ({ name }) => name },
    log: silentLog,
    once: true,
  });

test("retention keeps a URL's current report however old it is", async () => {
  const database = await databaseWith(
    ...[pages.url('http://a.example/', 'malicious', 200), pages.url('http://a.example/', 'known', 150)],
    ...[pages.analysed('worker-1', 1, 3, 101), pages.analysed('worker-1', 2, 3, 99)],
  );
  await applyRetention(servicesOn(database, { retention: '100d' }));
  expect(await database.query('SELECT verdict FROM url_reports')).toEqual([{ verdict: 'known' }]);
  expect(await database.query('SELECT task_id, sha1 FROM worker_tasks JOIN worker_files USING (task_id)')).toEqual([
    { task_id: 2, sha1: file(2).sha1 },
  ]);
  expect(() => configSchema.parse({ retention: '30d' })).toThrow('intel.active_for');
});

test('the bookkeeping tables let go of what is over, and of nothing else', async () => {
  const database = await databaseWith(pages.listed('Emotet', file(1)), pages.listed('Emotet', file(2)));
  await database.script(`
    INSERT INTO url_queue (url_digest, url, asked_at, due_at) VALUES ('idle', '', '2020-01-01', NULL), ('due', '', '2020-01-01', now()), ('new', '', now(), NULL);
    INSERT INTO url_budget VALUES ('a', '2020-01-01', 1), ('a', current_date, 1);
    INSERT INTO streams (source, stream, leased_until) VALUES ('backfill', 'x', '2020-01-01'), ('family_feed', 'x', '2020-01-01')`);
  const services = servicesOn(database, {});
  await applyRetention(services);
  const tables = ['url_queue', 'url_budget', "streams WHERE source = 'family_feed'", 'streams', 'detections'];
  expect(await Promise.all(tables.map((table) => count(database, table)))).toEqual([2, 1, 1, 1, 2]);
});
