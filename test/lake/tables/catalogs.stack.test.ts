import { spawn } from 'node:child_process';
import { join } from 'node:path';
import { CreateTableCommand, DeleteTableCommand, GetTableCommand, GlueClient, UpdateTableCommand } from '@aws-sdk/client-glue';
import { expect, inject, onTestFinished, test } from 'vitest';
import { awsSettings } from '../../../src/backends/objects/s3.js';
import { deployFamily } from '../../support/feed.js';
import { deadPort } from '../../support/network.js';
import { CATALOG_NAME, renameAsReleased } from '../../support/tables.js';
import { python } from '../../support/validators.js';
import { deployWithChanges, timeFilters } from '../../views/scenario.js';

const storeOf = ({ s3 }) => ({
  's3.endpoint': s3.endpoint,
  's3.region': 'us-east-1',
  's3.access-key-id': s3.access_key_id,
  's3.secret-access-key': s3.secret_access_key,
});

const readTables = (properties, filters = {}) => python('read-tables.py', JSON.stringify(properties), JSON.stringify(filters));

test("pyiceberg reads every table through the catalog, and its rows and a time filter's are those of Postgres", async () => {
  const deployment = await deployWithChanges();
  const { config, run, sql } = deployment;
  config.server.api_tokens = [{ token: 'the-token-for-the-lake', scopes: ['lake'] }];
  const { url } = await run('--roles', 'server');
  const kinds = Object.entries(await timeFilters(deployment));
  const filters = Object.fromEntries(
    kinds.map(([kind, { column, time }]) => [kind, [`${column} >= '${time.replace('Z', '+00:00')}'`]]),
  );
  const wanted = Object.fromEntries(kinds.map(([kind, { ids }]) => [kind, ids]));
  const [{ day, ids }] = await sql(
    'SELECT day, jsonb_agg(event_id ORDER BY event_id) AS ids FROM usage_snapshots GROUP BY day ORDER BY day LIMIT 1',
  );
  filters.usage.push(`dt = '${day}'`);
  wanted.usage.push(ids);
  expect(
    await readTables({ type: 'rest', uri: `${url}/iceberg`, token: 'the-token-for-the-lake', ...storeOf(config) }, filters),
  ).toEqual(wanted);
});

async function startMoto(port) {
  const moto = spawn(join(inject('validators'), 'moto_server'), ['--host', '127.0.0.1', '--port', String(port)], {
    stdio: 'ignore',
  });
  onTestFinished(() => void moto.kill());
  await expect
    .poll(() =>
      fetch(`http://127.0.0.1:${port}/moto-api/`).then(
        ({ ok }) => ok,
        () => false,
      ),
    )
    .toBe(true);
}

test("Glue follows each commit, catches up after an outage, and never has another's table overwritten", async () => {
  const port = await deadPort();
  const glue = { database: 'threatweir', endpoint: `http://127.0.0.1:${port}` };
  const { config, arrive, runOnce, rows, sql, troubles, expectRefusal, withBackends } = await deployFamily({ lake: { glue } });
  arrive();
  await expectRefusal(['run', '--once'], "Glue's database threatweir was not updated");
  expect(await rows('lake', 'query', 'SELECT count(*) AS rows FROM detections')).toEqual([{ rows: 100 }]);
  expect((await troubles()).join()).toContain('tables detections: Glue');

  await startMoto(port);
  const client = new GlueClient(awsSettings({ ...config.s3, endpoint: glue.endpoint }));
  const held = async (Name) => (await client.send(new GetTableCommand({ DatabaseName: 'threatweir', Name }))).Table;
  for (let round = 0; round < 2; round++) {
    await runOnce();
    const Table = await held('detections');
    const [{ metadata }] = await rows('lake', 'status');
    expect(Table).toMatchObject({
      TableType: 'EXTERNAL_TABLE',
      Parameters: { table_type: 'ICEBERG', metadata_location: metadata },
    });
    expect(Table.StorageDescriptor.Columns).toContainEqual(expect.objectContaining({ Name: 'record_on', Type: 'timestamp' }));
    if (round === 0) arrive();
  }

  // A table of an earlier release gets a name that Trino takes, although nothing arrives, and even if it is empty.
  const kinds = ['detections', 'gaps'];
  for (const kind of kinds) {
    await withBackends(({ objects }) => renameAsReleased(objects, kind));
    const { Name, Owner, StorageDescriptor, Parameters } = await held(kind);
    Parameters.metadata_location = Parameters.metadata_location.replace(/(\/\d+)[^/]*$/, '$1.metadata.json');
    const TableInput = { Name, Owner, StorageDescriptor, Parameters };
    await client.send(new UpdateTableCommand({ DatabaseName: 'threatweir', TableInput }));
  }
  await runOnce();
  for (const kind of kinds) expect((await held(kind)).Parameters.metadata_location).toMatch(CATALOG_NAME);

  const own = {
    'glue.endpoint': glue.endpoint,
    'glue.region': 'us-east-1',
    'glue.access-key-id': 'any',
    'glue.secret-access-key': 'any',
  };
  const { detections } = await readTables({ type: 'glue', ...own, ...storeOf(config) });
  expect(detections).toEqual([(await sql('SELECT event_id FROM detections ORDER BY 1')).map(({ event_id }) => event_id)]);

  await client.send(new DeleteTableCommand({ DatabaseName: 'threatweir', Name: 'gaps' }));
  await client.send(new CreateTableCommand({ DatabaseName: 'threatweir', TableInput: { Name: 'gaps' } }));
  await expectRefusal(['lake', 'compact'], "threatweir.gaps that is not this lake's");
  await client.send(new DeleteTableCommand({ DatabaseName: 'threatweir', Name: 'gaps' }));
  await rows('lake', 'compact');
});
