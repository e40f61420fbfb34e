import { expect, test } from 'vitest';
import { at, deployUsage, whole } from '../support/billing.js';

const ann = whole('ann');
const card = { currency: 'USD', prices: [{ product: 'P', price: 1 }], customers: [{ name: 'Annco', users: [ann] }] };

async function deployed(now, start) {
  const deployment = await deployUsage({ now, start, users: ['ann'], card, cloud: { retries: 0 } });
  const { usage, cloud, report } = deployment;
  return {
    ...deployment,
    restate: (day, queries) => usage.restate(day, ann, { P: { queries } }),
    amounts: async (month) => (await report(month)).map(({ corrects, amount }) => [corrects, amount].join(' ').trim()),
    /** Resolves to the poll's records, and the first day of each of its requests for one user's days. */
    async poll() {
      const before = cloud.requests.length;
      const [{ records }] = await deployment.rows('run', '--once');
      const asked = cloud.requests.slice(before).filter(({ url }) => /daily.*%2Fann/.test(url));
      return { records, from: asked.map(({ url }) => /from=([\d-]+)/.exec(url)[1]) };
    },
  };
}

test('each poll reads the open months again in the same requests, and once a day the closed ones too', async () => {
  const { restate, amounts, poll, close, clock, sql } = await deployed('2026-02-02T12:00', '2026-01-01');
  restate('2026-01-09', 1000);
  await poll();
  clock.freeze(at('2026-05-02T12:00'));
  await poll();
  restate('2026-01-09', 100);
  expect(await poll()).toEqual({ records: 4, from: ['2026-01-01'] });
  expect(await amounts('2026-01')).toEqual(['100.00']);
  expect(await poll()).toEqual({ records: 0, from: ['2026-01-01'] });
  const [{ cursor }] = await sql("SELECT cursor FROM streams WHERE stream LIKE '%/ann'");
  expect(cursor.versions.filter(({ key }) => key < '2026-04')).toEqual([]);

  await close('2026-01');
  restate('2026-01-09', 90);
  expect(await poll()).toEqual({ records: 0, from: ['2026-02-01'] });
  clock.freeze(at('2026-05-03T00:15'));
  expect(await poll()).toMatchObject({ from: ['2026-01-01'] });
  expect([await amounts('2026-01'), await amounts('2026-02')]).toEqual([['100.00'], ['2026-01 -10.00']]);
});

test('an open month that is over a year old, or was backfilled, is read again once a day', async () => {
  const { restate, amounts, poll, clock, rows } = await deployed('2026-03-02T12:00', '2025-02-01');
  restate('2025-01-09', 1000);
  await poll();
  await rows('backfill', 'usage', '--from', '2025-01-01', '--to', '2025-01-31');
  restate('2025-01-09', 100);
  expect(await poll()).toEqual({ records: 0, from: ['2025-03-03'] });
  clock.freeze(at('2026-03-03T00:15'));
  expect(await poll()).toMatchObject({ from: ['2025-01-01', '2026-01-01'] });
  expect(await amounts('2025-01')).toEqual(['100.00']);
});

test('closing reads the month once more, with no pipeline running, and refuses if it cannot', async () => {
  const { restate, amounts, poll, close, command, faults, rows, sql } = await deployed('2026-04-02T12:00', '2026-01-01');
  const refusal = async () => (await command(['billing', 'close', '--month', '2026-01', '--yes'])).stderr;
  for (const month of ['01', '02', '03']) restate(`2026-${month}-09`, 1000);
  await poll();
  faults.add({ path: 'user=u%2Fexample%2Fann', status: 500 });
  expect(await refusal()).toMatch(/2026-01 could not be read again[^]*example\/ann/);
  faults.clear();
  restate('2026-01-09', 100);
  // Closing reads one month, which says nothing of whether the streams are caught up.
  const health = () => sql('SELECT stream, succeeded_at FROM streams ORDER BY 1');
  const before = await health();
  expect(await close('2026-01')).toMatchObject([{ total: '100.00' }]);
  expect(await health()).toEqual(before);
  expect(await poll()).toMatchObject({ records: 0 });

  // The poll has seen these figures, and no sink has stored them.
  restate('2026-03-09', 300);
  await rows('run', '--once', '--roles', 'sources');
  expect(await close('2026-03')).toMatchObject([{ total: '300.00' }]);
  restate('2026-03-09', 1000);
  await poll();
  expect(await amounts('2026-04')).toEqual(['2026-03 700.00']);
  expect(await sql("SELECT FROM usage_snapshots WHERE username = $1 AND day = '2026-03-09'", [ann])).toHaveLength(3);

  restate('2026-02-09', -1);
  expect((await command(['billing', 'close', '--month', '2026-02', '--yes'])).stderr).toMatch(/not yet final.*ann: 2026-02-09/);
  await rows('audit');
});
