import { finished } from 'node:stream/promises';
import pg from 'pg';
import { from as copyFrom } from 'pg-copy-streams';
import { describe, errorCode, Failure, isProgrammingError } from '../../core/failure.js';
import { createDatabase, type Database, type Session } from './database.js';
import { PARSERS, SESSION_SETTINGS } from './parsers.js';
import type { PostgresOptions } from './postgres-options.js';
import { sqlFailure } from './sql-failure.js';

/** A frozen process must not keep others waiting on its row locks. */
const SET_IDLE_TRANSACTION_TIMEOUT = "SET idle_in_transaction_session_timeout = '30s'";

function throwConnectionFailure(cause: unknown): never {
  if (isProgrammingError(cause)) throw cause;
  const message = `Postgres: ${describe(cause)}`;
  const state = errorCode(cause);
  if (state.startsWith('28'))
    throw new Failure('credentials', message, { remedy: 'Check the user and password in postgres.url.', cause });
  if (state === '3D000')
    throw new Failure('not_found', message, { remedy: 'Create the database, or correct postgres.url.', cause });
  throw new Failure('unavailable', message, { remedy: 'Check postgres.url, and that the server is up.', cause });
}

function throwStatementFailure(cause: unknown): never {
  if (cause instanceof pg.DatabaseError) throw sqlFailure(cause);
  throwConnectionFailure(cause);
}

function sessionOf(client: pg.PoolClient): Session {
  return {
    async table(text, values) {
      // The extended protocol takes exactly one statement, also when there are no parameters.
      const query = { text, values, rowMode: 'array', queryMode: 'extended' } as const;
      const { fields, rows } = await client.query<unknown[]>(query).catch(throwStatementFailure);
      return { columns: fields.map((field) => field.name), rows };
    },
    async script(statements) {
      await client.query(statements).catch(throwStatementFailure);
    },
    copy: (target, rows) => finished(client.query(copyFrom(`COPY ${target} FROM STDIN`)).end(rows)).catch(throwStatementFailure),
    release: (broken) => client.release(broken),
  };
}

export function openPostgres({ url, max_connections: max }: PostgresOptions): Database {
  const types = new pg.TypeOverrides();
  for (const [type, parse] of Object.entries(PARSERS)) types.setTypeParser(Number(type), parse);
  const pool = new pg.Pool({
    connectionString: url,
    application_name: 'threatweir',
    max,
    types,
    connectionTimeoutMillis: 15_000,
    keepAlive: true,
    keepAliveInitialDelayMillis: 10_000,
  });
  // A lost connection fails the statement that uses it. Without listeners it would end the process as well.
  pool.on('error', () => undefined);
  pool.on('connect', (client) => client.on('error', () => undefined));

  const prepared = new WeakSet<pg.PoolClient>();
  async function connect(): Promise<Session> {
    const client = await pool.connect().catch(throwConnectionFailure);
    if (!prepared.has(client)) {
      await client.query(`${SESSION_SETTINGS}; ${SET_IDLE_TRANSACTION_TIMEOUT}`).catch((error: unknown) => {
        client.release(true);
        throwConnectionFailure(error);
      });
      prepared.add(client);
    }
    return sessionOf(client);
  }
  return createDatabase(connect, () => pool.end());
}
