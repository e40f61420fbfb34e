// Opening PGlite takes a second or two, so a worker keeps its databases open, and lends one to each test.
import { randomUUID } from 'node:crypto';
import { cpSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { inject, onTestFinished } from 'vitest';
import { migrate } from '../../src/backends/database/migrate.js';
import { openPglite } from '../../src/backends/database/pglite.js';
import { COMMON_SETTINGS, RELEASE_SETTINGS, setStatements } from '../../src/backends/database/settings.js';
import { SCHEMA } from './schema.js';

const CATALOGS = ['pg_class', 'pg_attribute', 'pg_constraint', 'pg_proc', 'pg_trigger', 'pg_rewrite'];

/** Changes with every statement that creates, alters or drops something. */
const SCHEMA_VERSION = `SELECT concat(count(*), '/', sum(xmin::text::bigint)) AS version
  FROM (${CATALOGS.map((catalog) => `SELECT xmin FROM ${catalog}`).join(' UNION ALL ')}) AS entries`;

const USED_TABLES = `SELECT oid::regclass::text AS name FROM pg_class
  WHERE relnamespace = 'threatweir'::regnamespace AND relkind = 'r' AND pg_relation_size(oid) > 0`;

/** Gives `dataDir` a migrated database that nobody has open. */
export function copyTemplate(dataDir) {
  cpSync(inject('template'), join(dataDir, 'postgres'), { recursive: true });
}

class SharedDatabase {
  // It lies beside the template, and is deleted with that when the run ends.
  dataDir = join(dirname(inject('template')), randomUUID().slice(0, 8));

  constructor() {
    copyTemplate(this.dataDir);
    this.database = openPglite(this.dataDir);
  }

  /** Leaves the database as the migrations do. */
  async reset() {
    if (!this.version) await this.noteInitialRows();
    else if (this.version === (await this.schemaVersion())) await this.restoreRows();
    else await this.rebuild();
    await this.database.script(`RESET ALL; ${setStatements('SESSION', { ...COMMON_SETTINGS, ...RELEASE_SETTINGS })}`);
    this.version = await this.schemaVersion();
  }

  async schemaVersion() {
    return (await this.database.query(SCHEMA_VERSION))[0].version;
  }

  async usedTables() {
    return (await this.database.query(USED_TABLES)).map(({ name }) => name);
  }

  async noteInitialRows() {
    this.initialRows = new Map();
    for (const table of await this.usedTables()) {
      const [{ rows }] = await this.database.query(`SELECT jsonb_agg(${table})::text AS rows FROM ${table}`);
      this.initialRows.set(table, rows);
    }
  }

  async restoreRows() {
    await this.database.script(`TRUNCATE ${await this.usedTables()} RESTART IDENTITY CASCADE`);
    for (const [table, rows] of this.initialRows)
      await this.database.query(`INSERT INTO ${table} SELECT * FROM jsonb_populate_recordset(NULL::${table}, $1::text::jsonb)`, [
        rows,
      ]);
  }

  async rebuild() {
    await this.database.script('DROP SCHEMA IF EXISTS threatweir, public CASCADE; CREATE SCHEMA public');
    await migrate(this.database, SCHEMA);
  }
}

const idle = [];

/**
 * Lends `dataDir` an empty, migrated database until the test ends. Whatever opens that directory, in this process or another,
 * finds the socket of an owner there, as it does beside a `threatweir run`.
 */
export async function lendDatabase(dataDir) {
  const shared = idle.pop() ?? new SharedDatabase();
  await shared.reset();
  onTestFinished(() => void idle.push(shared));
  symlinkSync(join(shared.dataDir, 'postgres.sock'), join(dataDir, 'postgres.sock'));
}
