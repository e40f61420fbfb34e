import type { Sql } from '../../backends/database/database.js';
import { groupBy } from '../../core/collections.js';
import { EMPTY_FILE, hashTypeOf, isEmptyFileHash, type HashType } from '../../core/hashes.js';
import { queryInChunks } from '../../backends/database/by-index.js';
import type { Details, SubjectModule, Resolved } from './subject-type.js';

/** Its value is its SHA-1. If no source has given that, it is its SHA-256, or else its MD5. */
export interface FileSubject extends Details {
  type: 'file';
  value: string;
  sha1: string | null;
}

export const file: SubjectModule<FileSubject> = {
  noun: 'file',
  create: (value, { sha256, md5, size }) => ({
    type: 'file',
    value,
    sha1: value.length === 40 ? value : null,
    sha256: value.length === 64 ? value : sha256,
    md5: value.length === 32 ? value : md5,
    size: size === null ? null : Number(size),
  }),
  fields: ({ sha1, sha256, md5, size }) => ({ sha1, sha256, md5, size }),
  resolve: filesWith,
};

/** The file's hashes, or only that of the type `only` if that is a hash's. */
export function hashesOf(subject: FileSubject, only = 'file'): { type: HashType; hash: string }[] {
  return (['sha256', 'sha1', 'md5'] as const)
    .filter((type) => subject[type] && (only === type || only === 'file'))
    .map((type) => ({ type, hash: subject[type] as string }));
}

/** The subjects without a SHA-1 that have a hash in common with these files, and the better hash that each counts for. */
export async function readLinks(sql: Sql, files: string[], withPrivate: boolean): Promise<Record<'subject' | 'owner', string>[]> {
  return files.length > 0 ? sql.query('SELECT subject, owner FROM threatweir.file_links($1, $2)', [files, withPrivate]) : [];
}

/** That a hash belongs to a file is private if only a private source has said so. */
export async function filesWith(sql: Sql, hashes: string[], withPrivate: boolean): Promise<Resolved[]> {
  const found = [hashes.filter(isEmptyFileHash).map((value) => ({ value, subject: EMPTY_FILE.sha1 }))];
  const others = hashes.filter((hash) => !isEmptyFileHash(hash));
  for (const [type, some] of groupBy(others, hashTypeOf)) {
    const select = `SELECT hash AS value, file AS subject FROM threatweir.files_by_${type === 'sha1' ? 'subject' : type}($1, $2)`;
    found.push(await queryInChunks<Resolved>(sql, select, some, withPrivate));
  }
  const loose = found.flat().flatMap(({ subject }) => (subject.length === 40 ? [] : subject));
  const owners = groupBy(await readLinks(sql, loose, withPrivate), ({ subject }) => subject);
  return found.flat().flatMap((one) => owners.get(one.subject)?.map(({ owner }) => ({ ...one, subject: owner })) ?? one);
}
