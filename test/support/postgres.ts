// Servers that a test starts for itself, because it needs them configured otherwise than the stack's.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import pg from 'pg';
import { onTestFinished } from 'vitest';
import { deadPort } from './network.js';
import { debianProgram, directoryWith, printedBy, serve, user } from './programs.js';

/** Starts a Postgres that takes only TLS connections, and resolves to its address. */
export async function postgresWithTls({ cert, key }) {
  const bin = printedBy('scripts/stack.sh', 'postgres-bin');
  const cwd = directoryWith({ cert, key, hba: 'hostssl all all 127.0.0.1/32 trust\n' });
  const init = ['--pgdata=data', '--username=test', '--auth=trust', '--encoding=UTF8', '--locale=C', '--no-sync'];
  execFileSync(join(bin, 'initdb'), init, { ...user, cwd });
  const port = await deadPort();
  const files = { hba_file: join(cwd, 'hba'), ssl_cert_file: join(cwd, 'cert'), ssl_key_file: join(cwd, 'key') };
  const settings = { ...files, port, listen_addresses: '127.0.0.1', unix_socket_directories: '', ssl: 'on', fsync: 'off' };
  const flags = Object.entries(settings).map(([name, value]) => `--${name}=${value}`);
  await serve(join(bin, 'postgres'), ['-D', 'data', ...flags], cwd, 'ready to accept connections');
  return `postgres://test@127.0.0.1:${port}/postgres`;
}

/** Starts a PgBouncer in front of the database at `url`, and resolves to the address that leads through it. */
export async function pgBouncer(url, { mode = 'transaction', size = 5 } = {}) {
  const address = new URL(url);
  const port = await deadPort();
  const cwd = directoryWith({
    users: `"${address.username}" "${address.password}"\n`,
    'pgbouncer.ini': `[databases]
${address.pathname.slice(1)} = host=127.0.0.1 port=${address.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = ${mode}
default_pool_size = ${size}
`,
  });
  await serve(debianProgram('pgbouncer', 'pgbouncer'), ['pgbouncer.ini'], cwd, 'process up');
  address.port = String(port);
  return address.href;
}

/** A connection of some other program, for the length of the test. */
export async function otherClient(url) {
  const client = new pg.Client(url).on('error', () => {});
  await client.connect();
  onTestFinished(() => client.end());
  return async (statement) => (await client.query(statement)).rows;
}
