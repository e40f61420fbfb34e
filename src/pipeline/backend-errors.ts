// Tells other processes, through the database, what this one is retrying and why.
import type { Database } from '../backends/database/database.js';
import { explain } from '../core/failure.js';
import type { Deployment } from './deployment/deployment.js';

/** A retry comes within seconds, so an older error is that of a process which has died. */
const CURRENT_SECONDS = 30;

export class BackendErrors {
  /** The changes that wait to be written. Null clears the error. */
  private readonly changes = new Map<string, string | null>();
  private writing = Promise.resolve();

  constructor(
    private readonly database: Database,
    private readonly deployment: Deployment,
  ) {}

  /** Records, in the background and if it can, that `work` has failed; or without `error`, that it is over. */
  report(work: string, error?: unknown): void {
    if (!this.deployment.joined) return;
    const { scope } = this.deployment.joined;
    if (!this.changes.has(work)) this.writing = this.writing.then(() => this.write(scope, work)).catch(() => undefined);
    this.changes.set(work, error === undefined ? null : explain(error).replaceAll('\0', ''));
  }

  /** Resolves once what has been reported is written, or given up. */
  settled(): Promise<void> {
    return this.writing;
  }

  async current(): Promise<{ work: string; error: string }[]> {
    return this.database.query(
      `SELECT work, error FROM threatweir.backend_errors
       WHERE scope = $1 AND abs(extract(epoch FROM now() - seen_at)) < ${CURRENT_SECONDS} ORDER BY work`,
      [await this.deployment.scope()],
    );
  }

  private async write(scope: string, work: string): Promise<void> {
    const error = this.changes.get(work);
    this.changes.delete(work);
    if (!error) await this.database.query('DELETE FROM threatweir.backend_errors WHERE (scope, work) = ($1, $2)', [scope, work]);
    else
      await this.database.query(
        `INSERT INTO threatweir.backend_errors VALUES ($1, $2, $3, now())
         ON CONFLICT (scope, work) DO UPDATE SET error = excluded.error, seen_at = excluded.seen_at`,
        [scope, work, error],
      );
  }
}
