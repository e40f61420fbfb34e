import { finished } from 'node:stream/promises';
import pg from 'pg';
import { from as copyFrom } from 'pg-copy-streams';
import { isLoopback } from '../../core/cleartext.js';
import { describe, errorCode, Failure } from '../../core/failure.js';
import { rdsToken } from '../aws-tokens.js';
import { throwConnectionFailure } from './connection-failure.js';
import { createDatabase, type DatabasePool, type Session } from './database.js';
import { PARSERS } from './parsers.js';
import type { PostgresOptions } from './postgres-options.js';
import { COMMON_SETTINGS, RELEASE_SETTINGS, setStatements, type Settings } from './settings.js';
import { sqlFailure } from './sql-failure.js';

/** A pooler answers a statement with this SQLSTATE when the trouble is the connection. */
const PROTOCOL_VIOLATION = '08P01';

function throwStatementFailure(cause: unknown): never {
  if (!(cause instanceof pg.DatabaseError) || (errorCode(cause) === PROTOCOL_VIOLATION && cause.severity === 'FATAL'))
    throwConnectionFailure(cause);
  throw sqlFailure(cause);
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
    copy: (target, rows) =>
      finished(client.query(copyFrom(`COPY ${target} FROM STDIN (FORMAT csv)`)).end(rows)).catch(throwStatementFailure),
    release: (broken) => client.release(broken),
  };
}

interface Connection {
  /** Whether a pooler stands between us and the server, so that the session may be shared with other programs. */
  pooled: boolean;
  /** Whether the server can notice during a statement that its client has gone. On Windows it cannot. */
  checksClient: boolean;
  /** The statements that last changed the session's settings. */
  applied?: string;
}

async function inspect(client: pg.PoolClient): Promise<Connection> {
  const { rows } = await client.query<{ pid: number; version: string }>('SELECT pg_backend_pid() AS pid, version()');
  // A server announces its own process id when a client connects. A pooler has to invent one.
  const pooled = rows[0]?.pid !== Reflect.get(client, 'processID');
  return { pooled, checksClient: !/windows|mingw|msvc|visual c/i.test(rows[0]?.version ?? '') };
}

function settingsOf({ checksClient }: Connection, limitMs?: number): Settings {
  return {
    ...COMMON_SETTINGS,
    ...RELEASE_SETTINGS,
    // A frozen process must not keep others waiting on its row locks.
    idle_in_transaction_session_timeout: 30_000,
    statement_timeout: limitMs ?? 'DEFAULT',
    client_connection_check_interval: limitMs && checksClient ? 1000 : 'DEFAULT',
  };
}

/** pg treats these modes as verify-full, and prints a warning of several lines unless that is spelled out. */
function withExplicitSslMode(url: string): string {
  if (new URL(url).searchParams.get('uselibpqcompat') === 'true') return url;
  return url.replace(/(?<=[?&]sslmode=)(prefer|require|verify-ca)(?=&|$)/g, 'verify-full');
}

/**
 * TLS is the default beyond this machine. pg lets the address override that, so `sslmode=disable` there turns it off, while
 * PGSSLMODE does not. pg is asked for the host, since a parameter or PGHOST may name it.
 */
function withDefaultTls(connectionString: string): pg.ClientConfig {
  const { host, ssl } = new pg.Client({ connectionString });
  const isLocal = isLoopback(host) || host.startsWith('/');
  return ssl || isLocal ? { connectionString } : { connectionString, ssl: true };
}

/** Each new connection takes the credentials as they are then. */
function clientClass(options: PostgresOptions): typeof pg.Client {
  return class extends pg.Client {
    constructor(config?: string | pg.ClientConfig) {
      const { url, password, iam } = options;
      super({ ...(config as pg.ClientConfig), ...withDefaultTls(withExplicitSslMode(url)) });
      const login = { hostname: this.host, port: this.port, username: this.user ?? '' };
      // pg lets an address without a password override the option, so the password is set afterwards.
      if (iam ?? password) Object.assign(this, { password: iam ? () => rdsToken(iam, login) : password });
    }

    /** When pg itself gives up a login, as it does without a password, it leaves the socket open, and the server waits for a minute. */
    override connect(): Promise<pg.Client>;
    override connect(done: (error: Error) => void): void;
    override connect(done?: (error: Error) => void): Promise<pg.Client> | void {
      if (!done) return super.connect();
      super.connect((error: Error) => {
        if (error) this.connection.stream.destroy();
        done(error);
      });
    }
  };
}

/** The pool parses its address, and reads the files named there, before it returns a promise. */
function takeClient(pool: pg.Pool): Promise<pg.PoolClient> {
  try {
    return pool.connect().catch(throwConnectionFailure);
  } catch (cause) {
    throw new Failure('usage', `postgres.url cannot be used: ${describe(cause)}`, {
      remedy: 'Check its parameters, and that sslrootcert, sslcert and sslkey name readable files.',
      cause,
    });
  }
}

export function openPostgres(options: PostgresOptions): DatabasePool {
  const { url, max_connections: max } = options;
  const types = new pg.TypeOverrides();
  for (const [type, parse] of Object.entries(PARSERS)) types.setTypeParser(Number(type), parse);
  const pool = new pg.Pool({
    Client: clientClass(options),
    max,
    types,
    connectionTimeoutMillis: 15_000,
    keepAlive: true,
    keepAliveInitialDelayMillis: 10_000,
  });
  // A lost connection fails the statement that uses it. Without listeners it would end the process as well.
  pool.on('error', () => undefined);
  pool.on('connect', (client) => client.on('error', () => undefined));

  // Sent when connecting, the name would stay on a pooler's session, and `endFrozenSessions` could take another program for us.
  const name: Settings = new URL(url).searchParams.has('application_name') ? {} : { application_name: 'threatweir' };
  const connections = new WeakMap<pg.PoolClient, Connection>();
  async function prepare(client: pg.PoolClient, limitMs?: number): Promise<Session> {
    const connection = connections.get(client) ?? (await inspect(client));
    connections.set(client, connection);
    const statements = setStatements(connection.pooled ? 'LOCAL' : 'SESSION', { ...name, ...settingsOf(connection, limitMs) });
    if (connection.pooled) return { ...sessionOf(client), localSettings: statements };
    if (connection.applied !== statements) await client.query(statements);
    connection.applied = statements;
    return sessionOf(client);
  }
  async function connect(limitMs?: number): Promise<Session> {
    const client = await takeClient(pool);
    return prepare(client, limitMs).catch((error: unknown) => {
      client.release(true);
      throwConnectionFailure(error);
    });
  }
  return createDatabase(connect, () => pool.end());
}
