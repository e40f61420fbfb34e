// A month's index says where in its merged files a hash or a URL may be. It is a Parquet file with one sorted column of integers.
// From the top, each has 40 bits of the value's MD5, 5 for the day of the month, and 18 for the block of that date's rows.
import { hash } from 'node:crypto';
import { GROUP_ROWS } from './layout.js';

const [DAY_BITS, BLOCK_BITS] = [5, 18];
const PLACE_BITS = DAY_BITS + BLOCK_BITS;

export const INDEX_COLUMN = 'entry';

/** A search reads one row group of each month for each value. Only we read the file, so it may have the newer, smaller encoding. */
export const INDEX_PARQUET =
  'FORMAT parquet, PARQUET_VERSION V2, COMPRESSION uncompressed, ROW_GROUP_SIZE 4096, DICTIONARY_SIZE_LIMIT 0';

/** `row` counts through all of the date's merged files, in the order of their keys. All three are SQL. */
export const entrySql = (value: string, dayOfMonth: string, row: string): string =>
  `(('0x' || md5(${value})[:10])::BIGINT << ${PLACE_BITS}) + (${dayOfMonth}::BIGINT << ${BLOCK_BITS}) + (${row}) // ${GROUP_ROWS}`;

export const DAY_OF_ENTRY_SQL = `((${INDEX_COLUMN} >> ${BLOCK_BITS}) % ${2 ** DAY_BITS})`;

/** The entries of a value are at least `low`, and below `high`. */
export function entriesOf(value: string): { low: bigint; high: bigint } {
  const low = BigInt(`0x${hash('md5', value).slice(0, 10)}`) << BigInt(PLACE_BITS);
  return { low, high: low + BigInt(2 ** PLACE_BITS) };
}

/** The rows that an entry points to. `end` is not included. */
export function placeOf(entry: bigint): { dayOfMonth: number; start: number; end: number } {
  const place = Number(BigInt.asUintN(PLACE_BITS, entry));
  const start = (place % 2 ** BLOCK_BITS) * GROUP_ROWS;
  return { dayOfMonth: place >> BLOCK_BITS, start, end: start + GROUP_ROWS };
}
