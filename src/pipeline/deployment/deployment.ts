// Ties the object store to the database. docs/recovery.md describes the checks.
import type { Sql } from '../../backends/database/database.js';
import type { Backends } from '../../backends/index.js';
import { accountOf, type Config } from '../../config/index.js';
import { digest } from '../../records/kind.js';
import type { LakeOwner } from '../../sinks/lake/lake.js';
import { distrustClaims } from '../../sinks/lake/claims.js';
import { archiveReplaced, archiveRewound } from './refusals.js';
import { requestReplay } from './replays.js';
import { Serials, type Serial } from './serials.js';

/** A row of the table `deployments`. */
export interface Registration {
  id: string;
  scope: string;
  account: string;
  archive: string;
  registered_at: Date;
  last_serial: number;
  stored_serial: number;
  audited_until: Date | null;
  rechecked_until: Date | null;
  recheck_after: Date | null;
  differs_until: Date | null;
}

export const DATABASE_IS_NEW = 'The database did not know this archive';
export const DATABASE_IS_OLD = 'The database was older than the archive, as after a restore';

/** Given the scope that a deployment is about to get, says whether the database holds all that its archive does. */
type IsUpToDate = (scope: string) => boolean;

const newScope = (id: string): string => `${id.slice(0, 8)}:`;

export function accountDigest(config: Config): string {
  const { cloud, workers } = config;
  return digest(JSON.stringify([accountOf(config), cloud ? [cloud.url, cloud.username] : workers.map(({ url }) => url)]));
}

/** One archive with its lake, topics and cursors. Several deployments may share a database. */
export class Deployment implements LakeOwner {
  readonly serials: Serials;
  /** Where the archive is, for messages. */
  readonly archive: string;
  /** Tells one cloud account from another, or without a cloud one fleet from another. */
  readonly account: string;
  /** Set once this process has joined the deployment. */
  joined?: { id: string; scope: string };
  private advancing: Promise<unknown> = Promise.resolve();
  private nextAdvance?: Promise<void>;

  constructor(
    private readonly backends: Backends,
    config: Config,
  ) {
    const { s3, data_dir } = config;
    this.serials = new Serials(backends.objects);
    this.archive = s3 ? `s3://${s3.bucket}/${s3.prefix}` : data_dir;
    this.account = accountDigest(config);
  }

  /** The prefix of the deployment's rows in shared tables. The object store is read only if the database has several. */
  async scope(): Promise<string> {
    if (this.joined) return this.joined.scope;
    const rows = await this.backends.database.query<Registration>('SELECT id, scope FROM threatweir.deployments');
    if (rows.length < 2) return rows[0]?.scope ?? '';
    const { id = '' } = (await this.serials.latest()) ?? {};
    return rows.find((row) => row.id === id)?.scope ?? newScope(id);
  }

  async registration(): Promise<Registration | undefined> {
    const select = 'SELECT * FROM threatweir.deployments WHERE scope = $1';
    return (await this.backends.database.query<Registration>(select, [await this.scope()]))[0];
  }

  /** Whether another deployment writes to the same tables. */
  async sharesDatabase(): Promise<boolean> {
    return (await this.backends.database.query('SELECT FROM threatweir.deployments')).length > 1;
  }

  /** Says in what way the database is behind the archive, if it is. Rejects if the archive is not the one that it was. */
  async whyDatabaseIsBehind(id: string): Promise<string | undefined> {
    const { number } = await this.readSerial(id);
    const row = await this.rowOf(id);
    return !row ? DATABASE_IS_NEW : row.last_serial < number ? DATABASE_IS_OLD : undefined;
  }

  /**
   * Records in both stores that the deployment has moved on, so that a backup from before this call is known for one. If the
   * database is such a backup, the lake's claims are distrusted and a replay is requested before this resolves.
   */
  advance(): Promise<void> {
    // Callers that come while a serial is being taken share the next one.
    this.nextAdvance ??= this.advancing.then(() => {
      this.nextAdvance = undefined;
      if (!this.joined) throw new Error('the backends were not prepared');
      return this.join(this.joined.id, () => false);
    });
    this.advancing = this.nextAdvance.catch(() => undefined);
    return this.nextAdvance;
  }

  private async rowOf(id: string, sql: Sql = this.backends.database): Promise<Registration | undefined> {
    return (await sql.query<Registration>('SELECT * FROM threatweir.deployments WHERE id = $1', [id]))[0];
  }

  private async readSerial(id: string): Promise<Serial> {
    const { stored_serial = 0 } = (await this.rowOf(id)) ?? {};
    const serial = await this.serials.latest(stored_serial);
    if (serial?.id !== id) throw archiveReplaced(this.archive, id);
    if (serial.number < stored_serial) throw archiveRewound(this.archive);
    return serial;
  }

  /** Takes the next serial of the deployment `id`, which is registered in the database if need be. This process is then a part of it. */
  async join(id: string, isUpToDate: IsUpToDate): Promise<void> {
    const { database } = this.backends;
    const serial = await this.readSerial(id);
    const { scope, number } = await database.transaction(async (sql) => {
      await sql.query("SELECT pg_advisory_xact_lock(hashtext('threatweir.deployments'))");
      const found = await this.rowOf(id, sql);
      const scope = found?.scope ?? (await this.register(sql, id));
      if (found ? found.last_serial < serial.number : serial.number > 0 || !isUpToDate(scope)) {
        await distrustClaims(sql, scope);
        await requestReplay(sql, scope, found ? DATABASE_IS_OLD : DATABASE_IS_NEW, true);
      }
      const number = Math.max(found?.last_serial ?? 0, serial.number) + 1;
      const update = 'UPDATE threatweir.deployments SET last_serial = $2, account = $3, archive = $4 WHERE id = $1';
      await sql.query(update, [id, number, this.account, this.archive]);
      return { scope, number };
    });
    await this.serials.write({ id, number });
    const stored = 'UPDATE threatweir.deployments SET stored_serial = $2 WHERE id = $1 AND stored_serial < $2';
    await database.query(stored, [id, number]);
    this.joined = { id, scope };
  }

  /** Resolves to the new deployment's scope. The first one has none, so it owns the rows of a version that knew no deployments. */
  private async register(sql: Sql, id: string): Promise<string> {
    const scope = (await sql.query('SELECT FROM threatweir.deployments')).length === 0 ? '' : newScope(id);
    await sql.query(
      "INSERT INTO threatweir.deployments (id, scope, account, archive, last_serial, stored_serial) VALUES ($1, $2, '', '', 0, 0)",
      [id, scope],
    );
    return scope;
  }
}
