// How far a replay has come. It is saved in the database, so that the same replay goes on from there after a kill.
import { parseJson, stringifyJson } from '../core/json.js';
import { VERSION } from '../core/package.js';
import type { ArchivedCheckpoint } from '../pipeline/polling/checkpoints.js';
import type { Services } from '../pipeline/services.js';
import { digest } from '../records/kind.js';

export interface ReplaySummary {
  source: string;
  objects: number;
  events: number;
  unreadable: number;
}

/** What a replay has found in the raw objects up to `lastKey`, whose events are all in the sinks. */
export interface Progress {
  lastKey?: string;
  /** By source. */
  summaries: Record<string, ReplaySummary>;
  /** By source and stream. */
  checkpoints: Record<string, ArchivedCheckpoint>;
  /** The reason for each raw object or lake file that could not be read, by its key. */
  unreadable: Record<string, string>;
}

/** A replay that is asked for after longer than this is more likely meant to mend something new. */
const IS_EXPIRED = "saved_at < now() - interval '1 day'";

export class SavedProgress {
  private readonly name: string;

  /** `task` holds all that makes one replay the same as another, except `from`, the Unix second at which it starts. */
  constructor(
    private readonly services: Services,
    task: unknown,
    private readonly from: number,
  ) {
    this.name = digest(JSON.stringify([VERSION, task]));
  }

  /** Resolves to the progress of an earlier attempt, if that started no later than this one. */
  async load(): Promise<Progress | undefined> {
    const [row] = await this.query<{ progress: string }>(
      `SELECT progress FROM threatweir.replay_progress WHERE (scope, name) = ($1, $2) AND NOT ${IS_EXPIRED}`,
    );
    const saved = row && (parseJson(row.progress) as unknown as Progress & { from: number });
    return saved && saved.from <= this.from ? saved : undefined;
  }

  async save(progress: Progress): Promise<void> {
    await this.query(
      `INSERT INTO threatweir.replay_progress VALUES ($1, $2, $3, now())
       ON CONFLICT (scope, name) DO UPDATE SET progress = excluded.progress, saved_at = excluded.saved_at`,
      stringifyJson({ ...progress, from: this.from }),
    );
  }

  async forget(): Promise<void> {
    await this.query(`DELETE FROM threatweir.replay_progress WHERE scope = $1 AND (name = $2 OR ${IS_EXPIRED})`);
  }

  private query<Row>(statement: string, ...parameters: unknown[]): Promise<Row[]> {
    const { backends, deployment, retryBackend } = this.services;
    return retryBackend("Keeping a replay's progress", async () =>
      backends.database.query<Row>(statement, [await deployment.scope(), this.name, ...parameters]),
    );
  }
}
