import { expect, test } from 'vitest';
import { usage } from '../../../src/records/usage.js';
import { PostgresSink } from '../../../src/sinks/postgres.js';
import { writeEvents } from '../../../src/sinks/sink.js';
import { eventsOf } from '../../../src/transforms/events.js';
import { freshDatabase, openMigrated } from '../../support/backends.js';
import { EXPIRED_RAW_KEY } from '../../support/events.js';

function snapshot(hour, products) {
  const [day, observed_at] = ['2026-03-01', `2026-03-02T${hour}:00:00.000Z`];
  const usage_report = Object.entries(products).map(([product, number_of_queries]) => ({ product, number_of_queries }));
  const context = { account: 'default', username: null, period: 'day', from: day, to: day, changed: [[day, observed_at]] };
  const page = { type: 'usage', observed_at, context, body: Buffer.from(JSON.stringify({ root: { date: day, usage_report } })) };
  return eventsOf({ source: 'usage', stream: 'default/company', pages: [page] }, EXPIRED_RAW_KEY).map(({ event }) => event);
}

test('an older snapshot never wins, and a newer one only once it is whole', async () => {
  const { database } = await openMigrated(await freshDatabase());
  const after = async (events) => {
    await writeEvents(new PostgresSink(database), usage, events);
    return (await database.query('SELECT product_code, queries FROM usage_daily ORDER BY 1')).map((row) =>
      Object.values(row).join('='),
    );
  };
  expect(await after(snapshot(12, { P: 120 }))).toEqual(['P=120']);
  expect(await after(snapshot(11, { P: 100, Q: 7 }))).toEqual(['P=120']);
  const [first, second] = snapshot(13, { P: 1, R: 2 });
  expect(await after([second])).toEqual(['P=120']);
  expect(await after([first])).toEqual(['P=1', 'R=2']);
  expect(
    await database.query("SELECT queries, previous_queries FROM usage_revisions WHERE product_code = 'Q' ORDER BY observed_at"),
  ).toEqual([
    { queries: 7, previous_queries: null },
    { queries: 0, previous_queries: 7 },
  ]);
});
