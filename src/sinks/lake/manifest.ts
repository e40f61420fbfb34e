// The lake's files and claims, as recorded in Postgres. All of this can be rebuilt from the lake's files.
import type { Database } from '../../backends/database/database.js';
import { copyNew } from '../copy.js';
import { escapeField } from '../row.js';

export interface FileClaim {
  key: string;
  eventIds: string[];
}

export interface SettledFile {
  key: string;
  /** Zero if the file is empty or was never uploaded. Its claims are then released. */
  rows: number;
}

export class LakeManifest {
  constructor(private readonly database: Database) {}

  /**
   * Records files that are not yet settled, and claims their events. Resolves to the ids that another file had claimed first.
   * `claims` must be sorted by id, so that writers that claim the same events do not deadlock.
   */
  async claim(keys: string[], claims: { id: string; key: string }[]): Promise<Set<string>> {
    const files = await this.database.query<{ id: number; key: string }>(
      'INSERT INTO threatweir.lake_files (key) SELECT unnest($1::text[]) RETURNING id, key',
      [keys],
    );
    const numbers = new Map(files.map(({ id, key }) => [key, id]));
    const lines = claims.map(({ id, key }) => `${escapeField(id)}\t${numbers.get(key)}\n`);
    return new Set(await copyNew(this.database, 'threatweir.lake_claims', ['event_id', 'file'], lines.join('')));
  }

  /**
   * Records a file that was found in the lake. Its claims replace any others on the same events, because those may be about to be
   * released.
   */
  async recordExistingFile({ key, eventIds }: FileClaim): Promise<void> {
    await this.database.query(
      `WITH file AS (
         INSERT INTO threatweir.lake_files (key, rows) VALUES ($1, $2) ON CONFLICT (key) DO UPDATE SET rows = excluded.rows RETURNING id
       ), released AS (DELETE FROM threatweir.lake_claims WHERE $2 = 0 AND file = (SELECT id FROM file))
       INSERT INTO threatweir.lake_claims (event_id, file)
       SELECT DISTINCT event_id COLLATE "C", id FROM file, json_array_elements_text($3::text::json) AS event_id ORDER BY 1
       ON CONFLICT (event_id) DO UPDATE SET file = excluded.file`,
      [key, eventIds.length, JSON.stringify(eventIds)],
    );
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

  /** Removes the records of files whose events were all claimed by other files. Such files are never uploaded. */
  async removeFiles(keys: string[]): Promise<void> {
    if (keys.length > 0) await this.database.query('DELETE FROM threatweir.lake_files WHERE key = ANY ($1)', [keys]);
  }

  /** Which of these events are in a settled file, and which unsettled files have claimed the others. */
  async findClaims(eventIds: string[]): Promise<{ stored: Set<string>; unsettled: Set<string> }> {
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

  /** Deletes the records of `folder`, of its subfolders, and of the settled files in them with their claims. */
  forget(folder: string): Promise<void> {
    const range = [folder, `${folder}~`];
    return this.database.transaction(async (sql) => {
      await sql.query(
        `WITH files AS (DELETE FROM threatweir.lake_files WHERE key >= $1 AND key < $2 AND rows IS NOT NULL RETURNING id)
         DELETE FROM threatweir.lake_claims WHERE file = ANY (ARRAY(SELECT id FROM files))`,
        range,
      );
      // The folders are deleted second, so that a rebuild that began while the claims were being deleted is invalidated too.
      await sql.query('DELETE FROM threatweir.lake_folders WHERE folder >= $1 AND folder < $2', range);
    });
  }

  /** Forgets the folders of dates more than two days ago, unless their claims were rebuilt in the last day, as for a backfill. */
  async forgetIdle(): Promise<void> {
    const idle = await this.database.query<{ folder: string }>(
      `SELECT folder FROM threatweir.lake_folders
       WHERE claimed_at < now() - interval '1 day' AND substring(folder FROM '/dt=(.*)/') < (current_date - 2)::text`,
    );
    for (const { folder } of idle) await this.forget(folder);
  }

  /**
   * Records the folders that are new. Resolves to whether each folder's claims are complete, and to its generation: a number that
   * changes whenever the folder is forgotten and recorded again.
   */
  registerFolders(folders: string[]): Promise<{ folder: string; generation: number; claimed: boolean }[]> {
    return this.database.query(
      `INSERT INTO threatweir.lake_folders (folder, claimed_at) SELECT unnest($1::text[]), NULL ORDER BY 1
       ON CONFLICT (folder) DO UPDATE SET folder = excluded.folder RETURNING folder, generation, claimed_at IS NOT NULL AS claimed`,
      [folders],
    );
  }

  async markClaimsComplete(generations: number[]): Promise<void> {
    await this.database.query('UPDATE threatweir.lake_folders SET claimed_at = now() WHERE generation = ANY ($1)', [generations]);
  }

  async areClaimsComplete(generations: number[]): Promise<boolean> {
    const statement = 'SELECT FROM threatweir.lake_folders WHERE generation = ANY ($1) AND claimed_at IS NOT NULL';
    return (await this.database.query(statement, [generations])).length === generations.length;
  }
}
