// The DuckDB that converts batches. It is loaded on first use, and it never loads an extension.
import type { DuckDBInstance } from '@duckdb/node-api';
import { lazy } from '../core/lazy.js';

const SETTINGS = {
  autoinstall_known_extensions: 'false',
  autoload_known_extensions: 'false',
  memory_limit: '512MB',
  // It may not spill to disk, so a batch that does not fit in memory is refused, and then written in halves.
  temp_directory: '',
  // Each statement runs in the thread that calls it. More threads would cost more CPU time for the same work.
  threads: '1',
};

export const sharedDuckdb = lazy(async (): Promise<DuckDBInstance> => {
  const { DuckDBInstance } = await import('@duckdb/node-api');
  return DuckDBInstance.create(':memory:', SETTINGS);
});

export const sqlText = (text: string): string => `'${text.replaceAll("'", "''")}'`;
