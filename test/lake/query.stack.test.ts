import { expect, test } from 'vitest';
import { sum } from '../../src/core/collections.js';
import { queryLake } from '../../src/lake/sql/query.js';
import { KINDS } from '../../src/records/index.js';
import { dayOfFile } from '../../src/sinks/lake/layout.js';
import { queryLake as queryCopy } from '../support/lake.js';
import { tableFiles } from '../support/tables.js';
import { detectionsOn, openLake } from './tables/lake.js';

const DAYS = ['2025-12-30', '2025-12-31', '2026-01-01', '2026-01-02', '2026-01-05', '2026-02-01'];
const ALL = [...DAYS.keys()];

/** Each date has more rows than the one before. The first five are merged, and the last waits for its commit. */
async function openDays() {
  const lake = await openLake();
  for (const [index, day] of DAYS.entries()) {
    if (day === DAYS.at(-1)) await lake.compact();
    await lake.write(detectionsOn(day, 0, 300 + 10 * index));
  }
  const { objects, services } = lake;
  async function query(statement, more) {
    const fetched = { days: new Set(), bytes: 0, others: 0 };
    const counted = Object.create(objects, {
      get: { value: (...call) => objects.get(...call).then((body) => ((fetched.others += body?.length ?? 0), body)) },
      getFile: {
        async value(key, path) {
          fetched.days.add(DAYS.indexOf(dayOfFile(key)));
          fetched.bytes += (await objects.get(key)).length;
          return objects.getFile(key, path);
        },
      },
    });
    const own = { ...services, backends: { ...services.backends, objects: counted } };
    const { rows } = await queryLake(own, KINDS, { statement, seconds: 120, activeFor: 86_400, ...more });
    return { rows, ...fetched, days: [...fetched.days].sort() };
  }
  return { objects, query };
}

const count = (filter) => `SELECT count(*) FROM detections WHERE ${filter}`;

/** Each statement with the dates that it needs, by their places in `DAYS`. */
const STATEMENTS = [
  ['SELECT count(*) FROM detections', ALL],
  ['SELECT max(dt)::text FROM detections', ALL],
  ['SELECT dt::text FROM detections ORDER BY dt DESC LIMIT 1', ALL],
  [`${count("dt = '2026-02-01'")}; -- The date that waits`, [5]],
  [count("dt = '2026-01-03'"), []],
  [count("dt = '2025-12-31' OR dt = '2026-01-05'"), [1, 4]],
  [count("dt = '2025-12-31' OR sha1 < '8'"), ALL],
  [count("dt BETWEEN '2025-12-31' AND '2026-01-04' AND sha1 < '8'"), [1, 2, 3]],
  [count("dt NOT IN ('2025-12-30', '2026-01-02')"), [1, 2, 4, 5]],
  // DuckDB does not move a function that could fail to the files.
  [count('day(dt) = 1'), ALL],
  [count("date_trunc('month', dt) = '2026-01-01'"), [2, 3, 4]],
  [count("dt::text LIKE '2025%'"), [0, 1]],
  [count('dt > current_date'), []],
  [count("record_on >= '2026-01-05 00:00:00Z'"), ALL],
  [count('dt = (SELECT max(dt) FROM detections)'), ALL],
  [count("dt = '2026-01-02' AND sha1 NOT IN (SELECT sha1 FROM detections WHERE dt = '2025-12-30')"), [0, 3]],
  [count("dt = '2026-01-02' AND EXISTS (FROM detections AS later WHERE later.dt > detections.dt)"), ALL],
  ["SELECT count(*) FROM detections a JOIN detections b USING (sha1) WHERE a.dt = '2025-12-30' AND b.dt = '2026-01-05'", [0, 4]],
  ["SELECT count(*) FROM detections a JOIN detections b USING (sha1) WHERE a.dt = '2026-01-05'", ALL],
  ["SELECT count(b.md5) FROM detections a LEFT JOIN detections b ON a.md5 = b.md5 AND b.dt = '2025-12-30'", ALL],
  ["SELECT max(seen) FROM (SELECT dt, count(*) OVER (PARTITION BY sha1) AS seen FROM detections) WHERE dt = '2026-01-01'", ALL],
  ["SELECT rows FROM (SELECT dt, count(*) AS rows FROM detections GROUP BY dt) WHERE dt = '2026-01-01'", [2]],
  ["SELECT count(*) FROM (FROM detections ORDER BY dt, sha1 LIMIT 400) WHERE dt = '2025-12-31'", ALL],
  [
    `WITH own AS (FROM detections) SELECT count(*) FROM (SELECT md5 FROM own WHERE dt = '2026-01-05'
       EXCEPT SELECT md5 FROM own WHERE dt = '2026-01-01')`,
    [2, 4],
  ],
];

test('a query fetches only the dates that it needs, and gives what it would on all the files', async () => {
  const { objects, query } = await openDays();
  for (const [statement, days] of STATEMENTS) {
    const whole = await queryCopy(objects, 'detections', `CREATE VIEW detections AS FROM lake; ${statement}`);
    const { rows, days: fetched } = await query(statement);
    expect.soft({ rows: rows.join(), days: fetched }, statement).toEqual({ rows: whole.flatMap(Object.values).join(), days });
  }
});

test("a query of one date fetches that date's bytes, and otherwise only the table's metadata", async () => {
  const { objects, query } = await openDays();
  const sizeOf = async ({ key }) => (await objects.get(key)).length;
  const own = (await tableFiles(objects, 'detections')).filter(({ key }) => dayOfFile(key) === DAYS[2]);
  const bytes = sum(await Promise.all(own.map(sizeOf)));
  const one = await query(count("dt = '2026-01-01'"));
  expect(one).toMatchObject({ rows: [[320]], bytes });
  expect(one.others).toBeLessThan(bytes);
  expect(await query(`/* How? */ explain analyze ${count("dt = '2026-01-01'")}`)).toMatchObject({ bytes });
  expect(await query(count("dt <> '2026-01-02'"), { from: '2026-01-01', to: '2026-01-04' })).toMatchObject({
    rows: [[320]],
    bytes,
  });
});

test('a table is fetched if it is read, in whatever way it is named, and not if it is only described', async () => {
  const { query } = await openDays();
  expect(await query("SELECT count(*) FROM query_table('detec' || 'tions')")).toMatchObject({ rows: [[1950]], days: ALL });
  expect(await query('SELECT count(*) FROM indicators')).toMatchObject({ rows: [[350]], days: ALL });
  expect((await query('SUMMARIZE SELECT sha1 FROM detections')).rows[0]).toContain(1950);
  for (const statement of ['DESCRIBE detections', "PRAGMA table_info('detections')", 'SHOW ALL TABLES', "SELECT 'detections'"])
    expect(await query(statement), statement).toMatchObject({ rows: expect.arrayContaining([expect.anything()]), bytes: 0 });
});
