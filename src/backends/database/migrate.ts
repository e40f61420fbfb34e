import { hash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, errorCode, Failure } from '../../core/failure.js';
import { packagePath } from '../../core/package.js';
import { retry } from '../../core/retry.js';
import type { Database, Sql } from './database.js';
import { migrationNames } from './settings.js';

interface Migration {
  name: string;
  checksum: string;
  statements: string;
}

export interface Schema {
  /** The folder of the migrations. Default: the package's. */
  directory?: string;
  /** Statements that are safe to repeat. They run after the migrations, and again whenever they have changed. */
  declared?: string;
}

/** The name under which the declared statements are noted. It sorts first, since the last name tells which release may write. */
const DECLARED = '0000-declarations';

const MIN_SERVER_VERSION = 150_000;
const DEADLOCK = '40P01';

function readMigrations(directory: string): Migration[] {
  return migrationNames(directory).map((name) => {
    const statements = readFileSync(join(directory, name), 'utf8').replaceAll('\r\n', '\n');
    return { name, statements, checksum: hash('sha256', statements) };
  });
}

/** The migrations that the database lacks. Rejects if a later release has upgraded it. */
export async function pendingMigrations(sql: Sql, { directory = packagePath('sql'), declared }: Schema): Promise<Migration[]> {
  const [server] = await sql.query<{ version: number; encoding: string; started: boolean }>(
    `SELECT current_setting('server_version_num')::int AS version, current_setting('server_encoding') AS encoding,
            EXISTS (SELECT FROM pg_tables WHERE schemaname = 'threatweir' AND tablename = 'migrations') AS started`,
  );
  if (!server || server.version < MIN_SERVER_VERSION || !['UTF8', 'SQL_ASCII'].includes(server.encoding)) {
    throw new Failure('refused', `The database is version ${server?.version} with the encoding ${server?.encoding}`, {
      remedy: 'Use a UTF8 database on PostgreSQL 15 or later.',
    });
  }
  const applied = server.started ? await sql.query<Migration>('SELECT name, checksum FROM threatweir.migrations') : [];
  const known = readMigrations(directory);
  const later = applied.find(({ name }) => name !== DECLARED && !known.some((migration) => migration.name === name));
  if (later) {
    throw new Failure('refused', `A later release of threatweir has upgraded this database, with the migration ${later.name}`, {
      remedy: 'Run that release. To go back to this one, restore the backup from before the upgrade.',
    });
  }
  const pending = known.filter(({ name, checksum }) => {
    const earlier = applied.find((migration) => migration.name === name);
    if (earlier && !earlier.checksum.endsWith(checksum)) {
      throw new Failure('refused', `The migration ${name} differs from the one that this database has had`, {
        remedy: 'Restore the file, and put the change in a new migration.',
      });
    }
    return !earlier;
  });
  const checksum = hash('sha256', declared ?? '');
  const isDeclared = !declared || applied.some((migration) => migration.checksum === checksum);
  return isDeclared ? pending : [...pending, { name: DECLARED, checksum, statements: declared }];
}

async function applyPending(sql: Sql, schema: Schema): Promise<string[]> {
  await sql.script(`
    SELECT pg_advisory_xact_lock(hashtext('threatweir.migrations'));
    -- IF NOT EXISTS would ask for the right to create schemas even where an administrator has made this one.
    DO $$ BEGIN IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'threatweir') THEN CREATE SCHEMA threatweir; END IF; END $$;
    CREATE TABLE IF NOT EXISTS threatweir.migrations (
      name text PRIMARY KEY, checksum text NOT NULL, applied_at timestamptz NOT NULL DEFAULT now())`);
  const pending = await pendingMigrations(sql, schema);
  for (const { name, checksum, statements } of pending) {
    await sql.script(statements);
    await sql.query('INSERT INTO threatweir.migrations VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET checksum = $2', [
      name,
      checksum,
    ]);
  }
  return pending.map(({ name }) => name);
}

/** Applies the pending migrations in one transaction, and returns their names. Replicas that start together take turns. */
export async function migrate(database: Database, schema: Schema): Promise<string[]> {
  if ((await pendingMigrations(database, schema)).length === 0) return [];
  try {
    // An older release that is still running locks the tables in another order.
    return await retry(() => database.transaction((sql) => applyPending(sql, schema)), {
      shouldRetry: (error) => errorCode(error) === DEADLOCK,
    });
  } catch (error) {
    // SQLSTATE class 42 means a missing privilege, or a clash with an object that exists already.
    if (!errorCode(error).startsWith('42')) throw error;
    throw new Failure('refused', `The database cannot be migrated: ${describe(error)}`, {
      remedy: 'Run `threatweir migrate` as a user that owns the schema threatweir, or is allowed to create it.',
      cause: error,
    });
  }
}
