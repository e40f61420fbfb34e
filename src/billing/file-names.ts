import { groupBy } from '../core/collections.js';
import { digest } from '../records/kind.js';

/** A character may take four bytes, and most file systems allow a name 255. */
const MAX_CHARACTERS = 48;

function slugOf(name: string): string {
  const words = name.normalize('NFKC').match(/[\p{L}\p{M}\p{N}]+/gu) ?? [];
  return [...words.join('-')].slice(0, MAX_CHARACTERS).join('');
}

/**
 * A file name without an extension for each customer: the month, and the letters and digits of its name. Names that a file system
 * could take for the same get a part of their digest too.
 */
export function fileNames(month: string, customers: string[]): Map<string, string> {
  const alike = groupBy(customers, (name) => slugOf(name).toUpperCase().toLowerCase());
  return new Map(
    [...alike].flatMap(([slug, names]) =>
      names.map((name) => [name, `${month}-${slugOf(name)}${slug && names.length === 1 ? '' : `_${digest(name).slice(0, 12)}`}`]),
    ),
  );
}
