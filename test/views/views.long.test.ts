import { DuckDBInstance } from '@duckdb/node-api';
import { expect, test } from 'vitest';
import { stringifyJson } from '../../src/core/json.js';
import { stack } from '../support/backends.js';
import { deployWithChanges, expectSameAsPostgres } from './scenario.js';

test('every table and view has the rows in the lake that it has in Postgres', async () => {
  const deployment = await deployWithChanges();
  const { rows, command } = deployment;
  async function inLake(relation, columns) {
    const found = await rows('lake', 'query', `SELECT * FROM ${relation}`);
    for (const { name, type } of columns)
      if (type === 'jsonb') for (const row of found) row[name] = row[name] === null ? null : stringifyJson(row[name]);
    return found;
  }
  await expectSameAsPostgres(deployment, inLake);
  await expectSameAsPostgres(deployment, inLake, ['indicators']);
  const sum = async (relation) => (await rows('lake', 'query', `SELECT sum(queries) AS total FROM ${relation}`))[0].total;
  expect(await sum('usage_daily')).toBeLessThan(await sum("usage_snapshots WHERE period = 'day' AND username IS NULL"));
  expect(await rows('query', 'SELECT previous_queries FROM usage_revisions WHERE queries = 0')).toContainEqual({
    previous_queries: 4321,
  });

  // A DuckDB without extensions cannot read S3.
  const { stdout: script } = await command(['lake', 'ddl', '--engine', 'duckdb']);
  expect(script).toContain(stack ? "'s3://" : "'/");
  if (stack) return;
  const connection = await (await DuckDBInstance.create(':memory:', { autoinstall_known_extensions: 'false' })).connect();
  await connection.run(`SET TimeZone = 'Asia/Kolkata'; ${script}`);
  await expectSameAsPostgres(deployment, async (relation) =>
    (await connection.runAndReadAll(`FROM ${relation}`)).getRowObjectsJson(),
  );
});
