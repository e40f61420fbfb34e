import { queryInChunks } from '../backends/database/by-index.js';
import type { Sql } from '../backends/database/database.js';
import { isEmptyFileHash } from '../core/hashes.js';

export interface AllowEntry {
  value: string;
  author: string;
  reason: string | null;
  expires_at: Date | null;
}

/** The empty file is always allowed. A feed may list it by mistake, and every disk has one. */
export async function readAllowEntries(sql: Sql, values: Iterable<string>): Promise<AllowEntry[]> {
  const wanted = [...values];
  const reason = 'This is the hash of the empty file, which is on every computer. It matches nothing, and is never exported.';
  const builtIn = wanted.filter(isEmptyFileHash).map((value) => ({ value, author: 'threatweir', reason, expires_at: null }));
  const statement = 'SELECT value, author, reason, expires_at FROM threatweir.allow_list WHERE value = ANY ($1)';
  return [...(await queryInChunks<AllowEntry>(sql, statement, wanted)), ...builtIn];
}
