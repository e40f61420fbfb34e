// What Postgres knows of the lake. All of it can be rebuilt from the lake's files.
import type { Database } from '../backends/database/database.js';

export interface FileClaim {
  key: string;
  eventIds: string[];
}

export interface SettledFile {
  key: string;
  /** Zero for a file that was declared void, whose claims are then released. */
  rows: number;
}

export class LakeManifest {
  constructor(private readonly database: Database) {}

  /** Records files that are not yet settled, and claims their events. Resolves to the ids that another file had first. */
  async claim(files: FileClaim[]): Promise<Set<string>> {
    // In the order of the ids, so that writers that want the same ones do not deadlock.
    const rows = await this.database.query<{ event_id: string }>(
      `WITH files AS (
         INSERT INTO threatweir.lake_files (key) SELECT unnest($1::text[])
         ON CONFLICT (key) DO UPDATE SET key = excluded.key RETURNING id, key
       ), wanted AS (
         SELECT event_id COLLATE "C" AS event_id, files.id
         FROM unnest($1::text[], $2::text[]) AS given (key, ids) JOIN files USING (key), json_array_elements_text(ids::json) AS event_id
       ), claimed AS (
         INSERT INTO threatweir.lake_claims (event_id, file) SELECT * FROM wanted ORDER BY event_id
         ON CONFLICT DO NOTHING RETURNING event_id
       )
       SELECT event_id FROM wanted EXCEPT SELECT event_id FROM claimed`,
      [files.map(({ key }) => key), files.map(({ eventIds }) => JSON.stringify(eventIds))],
    );
    return new Set(rows.map((row) => row.event_id));
  }

  async settle(files: SettledFile[]): Promise<void> {
    await this.database.query(
      `WITH settled AS (
         UPDATE threatweir.lake_files SET rows = given.rows FROM unnest($1::text[], $2::int[]) AS given (key, rows)
         WHERE lake_files.key = given.key RETURNING id, given.rows
       )
       DELETE FROM threatweir.lake_claims WHERE file = ANY (ARRAY(SELECT id FROM settled WHERE rows = 0))`,
      [files.map(({ key }) => key), files.map(({ rows }) => rows)],
    );
  }

  /** Forgets files that won no claim, and so are never uploaded. */
  async withdraw(keys: string[]): Promise<void> {
    if (keys.length > 0) await this.database.query('DELETE FROM threatweir.lake_files WHERE key = ANY ($1)', [keys]);
  }

  /** Which of these events are in a settled file, and which unsettled files have claimed the others. */
  async holdersOf(eventIds: string[]): Promise<{ stored: Set<string>; unsettled: Set<string> }> {
    const rows = await this.database.query<{ event_id: string; unsettled: string | null }>(
      `SELECT event_id, CASE WHEN rows IS NULL THEN key END AS unsettled
       FROM threatweir.lake_claims JOIN threatweir.lake_files ON id = file WHERE event_id = ANY ($1)`,
      [eventIds],
    );
    return {
      stored: new Set(rows.filter(({ unsettled }) => unsettled === null).map((row) => row.event_id)),
      unsettled: new Set(rows.flatMap(({ unsettled }) => unsettled ?? [])),
    };
  }

  /** Forgets the settled files, and the folders, whose keys are from `first` up to but not including `end`. */
  async forget(first: string, end: string): Promise<void> {
    await this.database.query(
      `WITH folders AS (DELETE FROM threatweir.lake_folders WHERE folder >= $1 AND folder < $2),
            files AS (DELETE FROM threatweir.lake_files WHERE key >= $1 AND key < $2 AND rows IS NOT NULL RETURNING id)
       DELETE FROM threatweir.lake_claims WHERE file = ANY (ARRAY(SELECT id FROM files))`,
      [first, end],
    );
  }

  async foldersWithoutClaims(folders: string[]): Promise<string[]> {
    const rows = await this.database.query<{ folder: string }>(
      'SELECT unnest($1::text[]) COLLATE "C" AS folder EXCEPT SELECT folder FROM threatweir.lake_folders',
      [folders],
    );
    return rows.map((row) => row.folder);
  }

  async markClaimed(folders: string[]): Promise<void> {
    await this.database.query('INSERT INTO threatweir.lake_folders SELECT unnest($1::text[]) ORDER BY 1 ON CONFLICT DO NOTHING', [
      folders,
    ]);
  }
}
