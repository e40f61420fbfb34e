// Spark and Trino read the tables on S3 through our catalog, with the views that `lake ddl` prints.
import { execFile, spawn } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, inject, onTestFinished, test } from 'vitest';
import { parseJson } from '../../src/core/json.js';
import { temporaryDirectory } from '../support/backends.js';
import { deadPort } from '../support/network.js';
import { deployWithChanges, expectSameAsPostgres, RELATIONS, timeFilters } from './scenario.js';

const TOKEN = 'the-token-for-the-lake';
const programs = join(inject('engines'), 'programs');
const JAVA_HOME = join(programs, 'lib/jvm');

async function deployCatalog() {
  const deployment = await deployWithChanges();
  const { config, run, command } = deployment;
  config.server.api_tokens = [{ token: TOKEN, scopes: ['lake'] }];
  const { url } = await run('--roles', 'server');
  const kinds = Object.entries(await timeFilters(deployment));
  return {
    ...deployment,
    uri: `${url}/iceberg`,
    ddl: async (...options) => (await command(['lake', 'ddl', ...options])).stdout.trim().split(/;$/m).filter(Boolean),
    /** Two queries of each table: for all its rows, and for those from some time on. `literal` spells a time. */
    scans: (literal) =>
      kinds.flatMap(([kind, { column, time }]) =>
        ['', `WHERE ${column} >= ${literal(time)}`].map((where) => `SELECT event_id FROM threatweir.threatweir.${kind} ${where}`),
      ),
    expectScanned: (results) =>
      expect(results.map((rows) => rows.map(({ event_id }) => event_id).sort())).toEqual(kinds.flatMap(([, { ids }]) => ids)),
  };
}

test('Spark has the rows that Postgres has', async () => {
  const deployment = await deployCatalog();
  const {
    uri,
    ddl,
    scans,
    expectScanned,
    config: { s3 },
  } = deployment;
  const [folder, jars] = [temporaryDirectory(), join(inject('engines'), 'jars')];
  const catalog = {
    ...{ type: 'rest', uri, token: TOKEN, 'io-impl': 'org.apache.iceberg.aws.s3.S3FileIO', 'client.region': 'us-east-1' },
    ...{ 's3.endpoint': s3.endpoint, 's3.path-style-access': 'true' },
    ...{ 's3.access-key-id': s3.access_key_id, 's3.secret-access-key': s3.secret_access_key },
  };
  const settings = {
    'spark.driver.extraClassPath': readdirSync(jars)
      .map((name) => join(jars, name))
      .join(':'),
    'spark.sql.catalog.threatweir': 'org.apache.iceberg.spark.SparkCatalog',
    ...Object.fromEntries(Object.entries(catalog).map(([name, value]) => [`spark.sql.catalog.threatweir.${name}`, value])),
    ...{ 'spark.ui.enabled': 'false', 'spark.sql.shuffle.partitions': '2', 'spark.sql.session.timeZone': 'Asia/Kolkata' },
  };
  const [views, queries] = [await ddl('--engine', 'spark'), scans((time) => `TIMESTAMP '${time}'`)];
  const statements = [...views, ...queries, ...RELATIONS.map((name) => `SELECT * FROM ${name}`)];
  writeFileSync(join(folder, 'input'), JSON.stringify({ settings, statements }));
  const env = {
    PATH: `${programs}/bin:${process.env.PATH}`,
    JAVA_HOME,
    TZ: 'UTC',
    SPARK_LOCAL_IP: '127.0.0.1',
    AWS_EC2_METADATA_DISABLED: 'true',
  };
  await promisify(execFile)('python', [join(import.meta.dirname, '../support/run-spark.py'), 'input', 'output'], {
    cwd: folder,
    env,
    maxBuffer: 1e8,
  });

  const results = parseJson(readFileSync(join(folder, 'output'), 'utf8')).slice(views.length);
  expectScanned(results.splice(0, queries.length));
  await expectSameAsPostgres(deployment, (relation) => results[RELATIONS.indexOf(relation)]);
});

/** Resolves to a function that runs one statement. The catalog `memory` takes views. */
async function startTrino({ uri, config: { s3 } }) {
  const [folder, home, port] = [temporaryDirectory(), join(programs, 'opt/trino-server'), await deadPort()];
  const url = `http://127.0.0.1:${port}`;
  const files = {
    'config.properties': {
      ...{ coordinator: true, 'http-server.http.port': port, 'discovery.uri': url, 'node.environment': 'test' },
      ...{ 'node.bind-ip': '127.0.0.1', 'node.internal-address': '127.0.0.1', 'http-server.log.enabled': false },
    },
    'catalog/memory.properties': { 'connector.name': 'memory' },
    'catalog/threatweir.properties': {
      ...{ 'connector.name': 'iceberg', 'iceberg.catalog.type': 'rest', 'iceberg.rest-catalog.uri': uri },
      ...{ 'iceberg.rest-catalog.security': 'OAUTH2', 'iceberg.rest-catalog.oauth2.token': TOKEN },
      ...{ 'fs.native-s3.enabled': true, 's3.endpoint': s3.endpoint, 's3.region': 'us-east-1', 's3.path-style-access': true },
      ...{ 's3.aws-access-key': s3.access_key_id, 's3.aws-secret-key': s3.secret_access_key },
    },
  };
  for (const name of ['etc/catalog', 'plugin']) mkdirSync(join(folder, name), { recursive: true });
  for (const name of ['plugin/iceberg', 'plugin/memory']) symlinkSync(join(home, name), join(folder, name));
  for (const [name, values] of Object.entries(files))
    writeFileSync(
      join(folder, 'etc', name),
      Object.entries(values)
        .map((pair) => `${pair.join('=')}\n`)
        .join(''),
    );
  const options = [
    '-Xmx3g',
    '-Dfile.encoding=UTF-8',
    '-Djdk.attach.allowAttachSelf=true',
    '-Dconfig=etc/config.properties',
    '-cp',
    `${home}/lib/*`,
  ];
  const trino = spawn(join(JAVA_HOME, 'bin/java'), [...options, 'io.trino.server.TrinoServer'], {
    cwd: folder,
    env: { AWS_EC2_METADATA_DISABLED: 'true' },
  });
  onTestFinished(() => void trino.kill('SIGKILL'));
  let log = '';
  for (const stream of [trino.stdout, trino.stderr]) stream.on('data', (text) => (log += text));
  await expect.poll(() => trino.exitCode !== null || log.includes('SERVER STARTED'), { timeout: 600_000 }).toBe(true);
  expect(trino.exitCode, log.slice(-3000)).toBeNull();

  const headers = {
    'x-trino-user': 'test',
    'x-trino-catalog': 'memory',
    'x-trino-schema': 'default',
    'x-trino-time-zone': 'UTC',
  };
  return async (statement) => {
    const rows = [];
    for (let next = fetch(`${url}/v1/statement`, { method: 'POST', headers, body: statement }); next;) {
      const { columns, data = [], error, nextUri } = parseJson(await (await next).text());
      if (error) throw new Error(`${error.message} in ${statement}`);
      const typed = (value, { type }) =>
        value && type.startsWith('timestamp') ? `${value.replace(' UTC', '').replace(' ', 'T')}Z` : value;
      for (const row of data)
        rows.push(Object.fromEntries(columns.map((column, index) => [column.name, typed(row[index], column)])));
      next = nextUri && fetch(nextUri, { headers });
    }
    return rows;
  };
}

test("Trino has the rows that Postgres has, with its own views and with Athena's", async () => {
  const deployment = await deployCatalog();
  const { ddl, scans, expectScanned } = deployment;
  const run = await startTrino(deployment);
  // Trino says that it has started some seconds before it gives its own node any work.
  await expect.poll(() => run('SELECT event_id FROM threatweir.threatweir.detections LIMIT 1')).toHaveLength(1);
  const results = [];
  for (const query of scans((time) => `from_iso8601_timestamp('${time}')`)) results.push(await run(query));
  expectScanned(results);
  for (const [engine, schema] of [
    ['trino', 'default'],
    ['athena', 'threatweir_views'],
  ]) {
    for (const statement of await ddl('--engine', engine, '--catalog', 'threatweir')) await run(statement);
    await expectSameAsPostgres(deployment, (relation) => run(`SELECT * FROM "${schema}".${relation}`));
  }
});
