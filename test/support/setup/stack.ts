import { execFileSync } from 'node:child_process';
import { migrate } from '../../../src/backends/database/migrate.js';
import { openPostgres } from '../../../src/backends/database/postgres.js';
import { SCHEMA } from '../schema.js';
import { readAddresses } from './addresses.js';

/** A copy of a migrated database costs less than the migrations do. */
export default async function setup(project) {
  const stack = readAddresses();
  const url = stack.DATABASE_URL;
  project.provide('stack', stack);
  project.provide('validators', execFileSync('bash', ['scripts/validators.sh'], { encoding: 'utf8' }).trim());
  const template = `template_${process.pid}_${Date.now()}`;
  const run = (url, work) => {
    const database = openPostgres({ url });
    return work(database).finally(() => database.close());
  };
  await run(url, (server) => server.script(`CREATE DATABASE ${template}`));
  await run(url.replace(/\w+$/, template), (database) => migrate(database, SCHEMA));
  project.provide('template', template);
  return () => run(url, (server) => server.script(`DROP DATABASE ${template}`));
}
