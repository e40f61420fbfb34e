// All times come from the database's clock, so that replicas need not agree on theirs.
import type { Database, Sql } from '../backends/database/database.js';
import { Failure, isFailure } from '../core/failure.js';
import { every } from '../core/retry.js';

/** The tables that hold leases, with their primary keys. Each has the columns `fence` and `leased_until`. */
const KEYS = { streams: 'source, stream', work_leases: 'scope, work' };

/** A condition on the row `held`. A lease that ends over ten lengths ahead was taken before the database's clock was set back. */
export const hasLapsed = (seconds: number): string =>
  `held.leased_until NOT BETWEEN now() AND now() + 10 * make_interval(secs => ${seconds})`;

/**
 * One process's right to poll a stream or to run a job. The row's fencing number rises with each new holder, and every write
 * names the number, so a process that was paused cannot write after its successor has begun.
 */
export class Lease {
  private fence?: number;
  private readonly end: string;

  constructor(
    private readonly database: Database,
    private readonly table: keyof typeof KEYS,
    private readonly key: [string, string],
    private readonly seconds: number,
  ) {
    this.end = `now() + make_interval(secs => ${seconds})`;
  }

  /**
   * Takes the lease and resolves to its row, or to nothing if another process holds it. `where` is a further condition on an
   * existing row, which is called `held`, and `set` has further assignments to it. Their `values` start at $3.
   */
  async acquire<Row>({ set = [] as string[], where = 'true', values = [] as unknown[] } = {}): Promise<Row | undefined> {
    const { table, key, seconds, end } = this;
    const [row] = await this.database.query<Row & { fence: number }>(
      `INSERT INTO threatweir.${table} AS held (${KEYS[table]}, fence, leased_until) VALUES ($1, $2, 1, ${end})
       ON CONFLICT (${KEYS[table]}) DO UPDATE SET ${['fence = held.fence + 1', `leased_until = ${end}`, ...set].join(', ')}
       WHERE coalesce(${hasLapsed(seconds)}, true) AND ${where} RETURNING *`,
      [...key, ...values],
    );
    this.fence = row?.fence;
    return row;
  }

  /** Changes the lease's row, or rejects with `lease_lost` if another process has taken over. The `values` start at $4. */
  async update(assignments: string, values: unknown[] = [], sql: Sql = this.database): Promise<void> {
    const { table, key, fence } = this;
    const update = `UPDATE threatweir.${table} SET ${assignments} WHERE (${KEYS[table]}, fence) = ($1, $2, $3) RETURNING 1`;
    if ((await sql.query(update, [...key, fence, ...values])).length === 0)
      throw new Failure('lease_lost', `Another process has taken over ${key.filter(Boolean).join('/')}`);
  }

  /** Rejects as `update` does. Given a transaction, it fences all of that: no process can take over until the transaction ends. */
  renew(sql?: Sql): Promise<void> {
    return this.update(`leased_until = ${this.end}`, [], sql);
  }

  /** Renews the lease while `work` runs. The signal that `work` is given aborts when `stop` does, or when the lease is lost. */
  async hold(stop: AbortSignal, work: (signal: AbortSignal) => Promise<void>): Promise<void> {
    const ended = new AbortController();
    const end = (): void => ended.abort();
    stop.addEventListener('abort', end);
    if (stop.aborted) end();
    // A renewal that fails in an outage does no harm, because the fencing number decides who may write, and not the clock.
    const stopRenewing = every((this.seconds * 1000) / 3, () =>
      this.renew().catch((error: unknown) => isFailure(error, 'lease_lost') && ended.abort(error)),
    );
    try {
      await work(ended.signal);
    } catch (error) {
      throw isFailure(ended.signal.reason, 'lease_lost') ? ended.signal.reason : error;
    } finally {
      end();
      stop.removeEventListener('abort', end);
      await stopRenewing();
    }
  }
}
