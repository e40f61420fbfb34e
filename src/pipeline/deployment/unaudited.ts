// The raw objects that have been written and not yet audited. The archive cannot show that one of its objects is gone; this can.
import type { Database } from '../../backends/database/database.js';
import { isBackdated } from '../../records/recorder.js';
import { parseRawKey, type Selection } from '../publishing/archive.js';
import type { Deployment } from './deployment.js';

/** While the database is down, the keys of this many objects wait in memory. Later ones are still audited, but not missed. */
const MAX_WAITING = 100_000;

export class UnauditedObjects {
  /** The Unix second at which each object was archived, by its key. */
  private readonly waiting = new Map<string, number>();

  constructor(
    private readonly database: Database,
    private readonly deployment: Deployment,
  ) {}

  /** Notes an object in memory, so that publishing does not depend on the database. */
  add(key: string): void {
    const { time } = parseRawKey(key);
    if (this.waiting.size < MAX_WAITING) this.waiting.set(key, isBackdated(key) || !time ? Date.now() / 1000 : time);
  }

  /** Stores the keys that wait. It takes a new serial too, since a backup of the database from before now lacks their events. */
  async flush(): Promise<void> {
    const noted = [...this.waiting];
    if (noted.length === 0) return;
    await this.database.query(
      `INSERT INTO threatweir.unaudited_objects SELECT $1, key, to_timestamp(time)
       FROM unnest($2::text[], $3::float8[]) AS noted (key, time) ORDER BY key ON CONFLICT DO NOTHING`,
      [await this.deployment.scope(), noted.map(([key]) => key), noted.map(([, time]) => time)],
    );
    await this.deployment.advance();
    for (const [key] of noted) this.waiting.delete(key);
  }

  async keys({ from = 0, to = Infinity }: Selection): Promise<string[]> {
    const rows = await this.database.query<{ key: string }>(
      `SELECT key FROM threatweir.unaudited_objects
       WHERE scope = $1 AND archived_at >= to_timestamp($2) AND archived_at < to_timestamp($3::text::float8)`,
      [await this.deployment.scope(), from, String(to + 1)],
    );
    return rows.map(({ key }) => key);
  }

  /** When the oldest object was archived, in Unix seconds, or Infinity if there is none. */
  async oldest(): Promise<number> {
    const select = 'SELECT min(archived_at) AS time FROM threatweir.unaudited_objects WHERE scope = $1';
    const [row] = await this.database.query<{ time: Date | null }>(select, [await this.deployment.scope()]);
    return row?.time ? Math.floor(row.time.getTime() / 1000) : Infinity;
  }

  async remove(keys: string[]): Promise<void> {
    const statement = 'DELETE FROM threatweir.unaudited_objects WHERE scope = $1 AND key = ANY ($2)';
    await this.database.query(statement, [await this.deployment.scope(), keys]);
  }
}
