// The simulator's family feeds, rendered to files beforehand and served as they are.
import { once } from 'node:events';
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { buildPage } from '../../dist/simulator/family-feeds.js';
import { Family } from '../../dist/simulator/feed-entries.js';
import { enveloped } from '../../dist/simulator/protocol.js';

const DAY = 86_400;
const FAMILIES = [
  'Examplebot',
  'MockStealer',
  'FauxRAT',
  'ExampleLocker',
  'Shamware',
  'Dummyloader',
  'Testworm',
  'CVE-2099-0001',
];

const TODAY = Math.floor(Date.now() / 1000 / DAY) * DAY;

/** The service's clock stands still, at the start of today. A year includes today, to stay inside what the service keeps. */
const spanOf = (days) =>
  days < 365 ? { start: TODAY - days * DAY, now: TODAY } : { start: TODAY - 363.75 * DAY, now: TODAY + DAY };

function render(folder, count, format, { start, now }) {
  mkdirSync(folder, { recursive: true });
  for (const name of FAMILIES) {
    const family = new Family(name, 1);
    family.scatter(count / FAMILIES.length, start, now - 3600);
    for (let from = start; from < now;) {
      const { entries, to } = buildPage(family, from, now, 1000, 'paging');
      const feed = {
        name: 'Simulated family feed',
        family_name: name,
        categories: ['financial'],
        time_range: { from, to },
        entries: entries.map((entry) => family.render(entry)),
      };
      const body = format === 'json' ? JSON.stringify({ root: { feed } }) : enveloped('root', { feed }, format).body;
      writeFileSync(join(folder, `${name}-${from}`), body);
      from = to;
    }
  }
  writeFileSync(join(folder, 'done'), '');
}

/** Lends `work` the part of a config that reads `count` entries, of eight families. */
export async function withFeed({ directory, count, format = 'json', days = 30 }, work) {
  const span = spanOf(days);
  const folder = join(directory, `feed-${TODAY}-${count}-${format}-${days}`);
  if (!existsSync(join(folder, 'done'))) render(folder, count, format, span);
  const server = createServer(async ({ url }, response) => {
    const [, family, from] = /\/search\/([\w-]+)\/from\/timestamp\/(\d+)/.exec(url) ?? [];
    const page = await readFile(join(folder, `${family}-${from}`)).catch(() => undefined);
    response.writeHead(page ? 200 : 404, { date: new Date(span.now * 1000).toUTCString() }).end(page);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  try {
    return await work({
      cloud: {
        url: `http://127.0.0.1:${server.address().port}`,
        username: 'bench',
        password: 'not-a-secret',
        format,
        proxy: 'none',
      },
      sources: { family_feed: { families: FAMILIES, start: String(span.start) } },
    });
  } finally {
    server.close();
  }
}
