// Where a database is. A dump holds every row of its original, so no row can tell the two apart.
import { once } from 'node:events';
import { existsSync, realpathSync, statSync } from 'node:fs';
import { connect } from 'node:net';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { z } from 'zod';
import type { Sql } from '../../backends/database/database.js';
import type { Config } from '../../config/index.js';

export const databasePlace = z.object({
  /** One run of a Postgres server, or the directory of an embedded database. It is the same through every proxy and pooler. */
  server: z.string(),
  name: z.string(),
  /** The addresses by which processes have reached it. They tell it again after its server has restarted. */
  addresses: z.array(z.object({ host: z.string(), port: z.number().optional(), name: z.string() })),
});

export type DatabasePlace = z.infer<typeof databasePlace>;
type Address = DatabasePlace['addresses'][number];

const MAX_ADDRESSES = 20;
const CONNECT_MS = 3000;

const isSameHost = (a: Address, b: Address): boolean => a.host === b.host && a.port === b.port;
const isSameAddress = (a: Address, b: Address): boolean => isSameHost(a, b) && a.name === b.name;

export const instanceOf = ({ server, name }: DatabasePlace): string => `${server} ${name}`;

export const sharesAddress = (a: DatabasePlace, b: DatabasePlace, isSame = isSameAddress): boolean =>
  a.addresses.some((one) => b.addresses.some((other) => isSame(one, other)));

/** `here`, with the addresses that are known for it. */
export function withAddresses(here: DatabasePlace, known: Address[]): DatabasePlace {
  const added = here.addresses.filter((one) => !known.some((other) => isSameAddress(one, other)));
  return { ...here, addresses: [...known, ...added].slice(-MAX_ADDRESSES) };
}

export function describePlace({ name, addresses }: DatabasePlace): string {
  const { host, port } = addresses.at(-1) ?? {};
  return `${name} on ${host}${port ? `:${port}` : ''}`;
}

export async function locateDatabase(sql: Sql, { postgres, data_dir }: Config): Promise<DatabasePlace> {
  if (!postgres) {
    const [name, { ino, birthtimeMs }] = [realpathSync(data_dir), statSync(data_dir)];
    return { server: `${ino} ${birthtimeMs}`, name, addresses: [{ host: hostname(), name }] };
  }
  const [place] = (await sql.query('SELECT pg_postmaster_start_time()::text AS server, current_database()::text AS name')) as [
    Omit<DatabasePlace, 'addresses'>,
  ];
  const url = new URL(postgres.url);
  const host = url.searchParams.get('host') ?? url.hostname.replace(/^\[|\]$/g, '');
  return { ...place, addresses: [{ host, port: Number(url.port || 5432), name: url.pathname }] };
}

/** Nothing is sent, and no login is tried. */
async function takesConnections({ host, port, name }: Address): Promise<boolean> {
  if (!port) return host === hostname() && existsSync(join(name, 'postgres'));
  const socket = connect({ host, port });
  return once(socket, 'connect', { signal: AbortSignal.timeout(CONNECT_MS) })
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}

/** Whether the database `other` can be seen to exist from `here`, which `sql` is connected to. */
export async function stillExists(sql: Sql, other: DatabasePlace, here: DatabasePlace): Promise<boolean> {
  const isPostgres = other.addresses.some(({ port }) => port);
  if (isPostgres && (other.server === here.server || sharesAddress(other, here, isSameHost)))
    return other.name !== here.name && (await sql.query('SELECT FROM pg_database WHERE datname = $1', [other.name])).length > 0;
  return (await Promise.all(other.addresses.map(takesConnections))).includes(true);
}
