// The lake's files and claims, as recorded in Postgres. All of this can be rebuilt from the lake's files.
// Several lakes may share the tables, so every key, folder and event id is stored behind its deployment's scope.
import type { Database, Sql } from '../../backends/database/database.js';
import { copyNew } from '../copy.js';

export interface FileClaim {
  key: string;
  eventIds: string[];
}

export interface Claim {
  id: string;
  file: string;
  /** Whether the file's content is final. */
  settled: boolean;
}

export interface SettledFile {
  key: string;
  /** Zero if the file is empty or was never uploaded. Its claims are then released. */
  rows: number;
}

/** Makes the next write to each of a lake's folders rebuild that folder's claims from its files, and the committer survey them. */
export async function distrustClaims(sql: Sql, scope: string): Promise<void> {
  await sql.query("DELETE FROM threatweir.lake_folders WHERE starts_with(folder, $1 || 'lake/')", [scope]);
  await sql.query('UPDATE threatweir.lake_tables SET surveyed_at = NULL WHERE scope = $1', [scope]);
}

export class LakeClaims {
  constructor(
    private readonly database: Database,
    private readonly owner: { scope(): Promise<string> },
  ) {}

  /**
   * Records files that are not yet settled, and claims their events. Resolves to the ids that another file had claimed first.
   * `claimsOf` makes the claims' rows, from the scope and each key's number.
   */
  async claim(keys: string[], claimsOf: (scope: string, numbers: Map<string, number>) => Promise<Buffer>): Promise<string[]> {
    const scope = await this.owner.scope();
    const files = await this.database.query<{ id: number; key: string }>(
      'INSERT INTO threatweir.lake_files (key) SELECT unnest($1::text[]) RETURNING id, key',
      [await this.scoped(keys)],
    );
    const numbers = new Map(files.map(({ id, key }) => [key.slice(scope.length), id]));
    const taken = await copyNew(this.database, 'threatweir.lake_claims', ['event_id', 'file'], await claimsOf(scope, numbers));
    return taken.map((id) => id.slice(scope.length));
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
      [...(await this.scoped([key])), eventIds.length, JSON.stringify(await this.scoped(eventIds))],
    );
  }

  async settle(files: SettledFile[]): Promise<void> {
    await this.database.query(
      `WITH settled AS (
         UPDATE threatweir.lake_files SET rows = given.rows FROM unnest($1::text[], $2::int[]) AS given (key, rows)
         WHERE lake_files.key = given.key RETURNING id, given.rows
       )
       DELETE FROM threatweir.lake_claims WHERE file = ANY (ARRAY(SELECT id FROM settled WHERE rows = 0))`,
      [await this.scoped(files.map(({ key }) => key)), files.map(({ rows }) => rows)],
    );
  }

  /** Removes the records of files whose events were all claimed by other files. Such files are never uploaded. */
  async removeFiles(keys: string[]): Promise<void> {
    if (keys.length > 0)
      await this.database.query('DELETE FROM threatweir.lake_files WHERE key = ANY ($1)', [await this.scoped(keys)]);
  }

  /** The claims on these events. */
  async findClaims(eventIds: string[]): Promise<Claim[]> {
    return this.database.query(
      `SELECT substr(event_id, $2) AS id, substr(key, $2) AS file, rows IS NOT NULL AS settled
       FROM threatweir.lake_claims JOIN threatweir.lake_files ON lake_files.id = file WHERE event_id = ANY ($1)`,
      [await this.scoped(eventIds), (await this.owner.scope()).length + 1],
    );
  }

  /** Which of these files are settled, and hold the claim on each of their rows. They double no event of another such file. */
  async fullyClaimed(keys: string[]): Promise<Set<string>> {
    const rows = await this.database.query<{ key: string }>(
      `SELECT substr(key, $2) AS key FROM threatweir.lake_files
       WHERE key = ANY ($1) AND rows = (SELECT count(*) FROM threatweir.lake_claims WHERE file = lake_files.id)`,
      [await this.scoped(keys), (await this.owner.scope()).length + 1],
    );
    return new Set(rows.map(({ key }) => key));
  }

  /** Deletes the records of `folder`, of its subfolders, and of the settled files in them with their claims. */
  async forget(folder: string): Promise<void> {
    const range = await this.scoped([folder, `${folder}~`]);
    await this.database.transaction(async (sql) => {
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
    const scope = await this.owner.scope();
    const idle = await this.database.query<{ folder: string }>(
      `SELECT folder FROM threatweir.lake_folders
       WHERE starts_with(folder, $1 || 'lake/') AND claimed_at < now() - interval '1 day'
         AND substring(folder FROM '/dt=(.*)/') < (current_date - 2)::text`,
      [scope],
    );
    for (const { folder } of idle) await this.forget(folder.slice(scope.length));
  }

  /**
   * Records the folders that are new. Resolves to whether each folder's claims are complete, and to its generation: a number that
   * changes whenever the folder is forgotten and recorded again.
   */
  async registerFolders(folders: string[]): Promise<{ folder: string; generation: number; claimed: boolean }[]> {
    return this.database.query(
      `INSERT INTO threatweir.lake_folders (folder, claimed_at) SELECT unnest($1::text[]), NULL ORDER BY 1
       ON CONFLICT (folder) DO UPDATE SET folder = excluded.folder
       RETURNING substr(folder, $2) AS folder, generation, claimed_at IS NOT NULL AS claimed`,
      [await this.scoped(folders), (await this.owner.scope()).length + 1],
    );
  }

  /** The generation of each of these folders whose claims are complete. */
  async completeGenerations(folders: string[]): Promise<Map<string, number>> {
    const rows = await this.database.query<{ folder: string; generation: number }>(
      'SELECT substr(folder, $2) AS folder, generation FROM threatweir.lake_folders WHERE folder = ANY ($1) AND claimed_at IS NOT NULL',
      [await this.scoped(folders), (await this.owner.scope()).length + 1],
    );
    return new Map(rows.map(({ folder, generation }) => [folder, generation]));
  }

  async markClaimsComplete(generations: number[]): Promise<void> {
    await this.database.query('UPDATE threatweir.lake_folders SET claimed_at = now() WHERE generation = ANY ($1)', [generations]);
  }

  async areClaimsComplete(generations: number[]): Promise<boolean> {
    const statement = 'SELECT FROM threatweir.lake_folders WHERE generation = ANY ($1) AND claimed_at IS NOT NULL';
    return (await this.database.query(statement, [generations])).length === generations.length;
  }

  private async scoped(names: string[]): Promise<string[]> {
    const scope = await this.owner.scope();
    return names.map((name) => scope + name);
  }
}
