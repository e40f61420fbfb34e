import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { migrate } from '../../../src/backends/database/migrate.js';
import { openPglite } from '../../../src/backends/database/pglite.js';
import { SCHEMA } from '../schema.js';

/** PGlite takes seconds to make a database, so the tests' databases are copies of this one. */
export default async function setup(project) {
  const template = mkdtempSync(join(tmpdir(), 'threatweir-template-'));
  const database = openPglite(template);
  await migrate(database, SCHEMA);
  await database.close();
  project.provide('template', join(template, 'postgres'));
  return () => rmSync(template, { recursive: true, maxRetries: 3 });
}
