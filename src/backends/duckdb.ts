// DuckDB is loaded on first use, and it never loads an extension.
import { join } from 'node:path';
import type { DuckDBConnection, DuckDBInstance } from '@duckdb/node-api';
import { lazy } from '../core/lazy.js';
import { withScratch } from '../core/scratch.js';

const SETTINGS = {
  autoinstall_known_extensions: 'false',
  autoload_known_extensions: 'false',
  memory_limit: '512MB',
  // It may not spill to disk, so a batch that does not fit in memory is refused, and then written in halves.
  temp_directory: '',
  // Each statement runs in the thread that calls it. More threads would cost more CPU time for the same work.
  threads: '1',
};

export async function openDuckdb(settings: Record<string, string> = {}): Promise<DuckDBInstance> {
  const { DuckDBInstance } = await import('@duckdb/node-api');
  return DuckDBInstance.create(':memory:', { ...SETTINGS, ...settings });
}

/** The one that converts the sinks' batches. */
export const sharedDuckdb = lazy(openDuckdb);

/** A DuckDB of its own for work on many files, with a folder for them. What does not fit in its memory goes there too. */
export interface Workspace {
  connection: DuckDBConnection;
  folder: string;
}

/** `signal` interrupts the statement that is running. */
export function withWorkspace<T>(
  settings: Record<string, string>,
  signal: AbortSignal,
  work: (workspace: Workspace) => Promise<T>,
): Promise<T> {
  return withScratch(async (folder) => {
    const instance = await openDuckdb({
      temp_directory: join(folder, 'spill'),
      enable_external_file_cache: 'false',
      ...settings,
    });
    const connection = await instance.connect();
    const interrupt = (): void => connection.interrupt();
    signal.addEventListener('abort', interrupt);
    try {
      await connection.run("SET TimeZone = 'UTC'");
      return await work({ connection, folder });
    } catch (error) {
      signal.throwIfAborted();
      throw error;
    } finally {
      signal.removeEventListener('abort', interrupt);
      connection.closeSync();
      instance.closeSync();
    }
  });
}

export const sqlText = (text: string): string => `'${text.replaceAll("'", "''")}'`;

export const sqlList = (texts: string[]): string => `[${texts.map(sqlText).join(', ')}]`;

/** A table expression of local Parquet files. `options` are those of `read_parquet`. */
export function parquetSource(paths: string[], options = 'hive_partitioning = false'): string {
  return `read_parquet(${sqlList(paths)}, ${options})`;
}
