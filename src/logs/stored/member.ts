// What the readers of archives yield, and the check of an archive's symbolic links.
import { posix } from 'node:path';
import { crc32 } from 'node:zlib';
import { Failure } from '../../core/failure.js';

export interface Member {
  /** The name within the archive. Nothing is ever opened or written by it. */
  path: string;
  /** A folder, a device or a link has none. */
  bytes?: AsyncIterable<Buffer>;
  /** The target of a symbolic link. */
  link?: string;
}

export const MAX_PATH_LENGTH = 4096;

/** Past this many, a link whose target has not come yet is reported at once. */
const MAX_OPEN_LINKS = 10_000;

export const failing = (error: unknown): AsyncIterable<Buffer> => ({
  [Symbol.asyncIterator]: () => ({ next: () => Promise.reject(error as Error) }),
});

/** An archive may hold a million paths, so only their checksums are kept. */
const keyOf = (...parts: string[]): number => crc32(posix.resolve('/', ...parts)) | 0;

const dangling = ({ path, link }: Member): Member => ({
  path,
  bytes: failing(
    new Failure('not_found', `It is a link to ${link}, which is not in the archive`, {
      remedy: 'Search the target too, or make the archive with `tar --dereference`.',
    }),
  ),
});

/** A link is never followed. If its target is in the archive, that is searched under its own name. Any other link gets bytes that fail. */
export async function* withLinksChecked(members: AsyncIterable<Member>): AsyncGenerator<Member> {
  const [present, open] = [new Set<number>(), new Map<number, Member>()];
  for await (const { path, bytes, link } of members) {
    const member = {
      path: path.replace(/^(?:\.\/)+/, '').slice(0, MAX_PATH_LENGTH),
      bytes,
      link: link?.slice(0, MAX_PATH_LENGTH),
    };
    for (const key of [keyOf(member.path), keyOf(member.path, '..')]) {
      present.add(key);
      open.delete(key);
    }
    const target = member.link === undefined ? undefined : keyOf(member.path, '..', member.link);
    if (target === undefined || present.has(target)) yield member;
    else if (open.size < MAX_OPEN_LINKS && !open.has(target)) yield (open.set(target, member), member);
    else yield open.has(target) ? member : dangling(member);
  }
  for (const member of open.values()) yield dangling(member);
}
