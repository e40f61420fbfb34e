import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { freshDatabase } from '../../support/backends.js';
import { start } from '../../support/command.js';
import { startProbed } from './probed.js';

const COLUMNS = `SELECT table_name, column_name, udt_name::regtype::text AS type
  FROM information_schema.columns WHERE table_schema = 'threatweir'`;

/** The console's own files are not for other programs, and a wildcard only answers that nothing is there. */
const NOT_OFFERED = /^\/console\/|\*$/;

function routeEntries({ methods, url }) {
  // Fastify adds HEAD to every GET.
  return NOT_OFFERED.test(url) ? [] : methods.filter((method) => method !== 'HEAD').map((method) => `route ${method} ${url}`);
}

function metricEntries({ name, type, labels }) {
  // The others are Node's process metrics, which prom-client chooses.
  if (!name.startsWith('threatweir_')) return [];
  return [`metric ${name} ${type}`, ...labels.map((label) => `metric ${name} label ${label}`)];
}

/** The routes, metrics and SQL columns of a running deployment. Its config must turn on everything that adds any. */
export async function deploymentEntries() {
  const database = await freshDatabase();
  const file = join(database.data_dir, 'threatweir.yaml');
  const sources = { worker_callback: { token: 'a-token-for-the-callbacks' } };
  writeFileSync(file, stringify({ ...database, server: { listen: '127.0.0.1:0' }, sources }));

  const running = startProbed(['--config', file, 'run', '--roles', 'server']);
  await running.logged('Started');
  const columns = JSON.parse(await start(['--config', file, 'query', COLUMNS, '--format', 'json']).succeeded());
  await running.stop();
  const { routes, metrics } = await running.seen();
  return [
    ...routes.flatMap(routeEntries),
    ...metrics.flatMap(metricEntries),
    ...columns.map(({ table_name, column_name, type }) => `sql ${table_name}.${column_name} ${type}`),
  ];
}
