// One form for a value, whether it comes from the simulator, from Postgres or from DuckDB.
import { isLosslessNumber } from 'lossless-json';

const TIME = /^(\d{4}-\d\d-\d\d)(?:T([\d:.]+)(?:Z|\+0000)?)?$/;

const isEmpty = (value) =>
  value === undefined || value === null || (typeof value === 'object' && Object.keys(value).length === 0);

/** Keys are sorted, times are in one notation, and null or empty members are left out. Integers past 2^53 stay exact. */
export function plain(value) {
  if (value instanceof Date) return value.toISOString();
  if (typeof value === 'bigint' || isLosslessNumber(value))
    return Math.abs(Number(value)) < 2 ** 53 ? Number(value) : `integer ${value}`;
  if (typeof value === 'string')
    return value.replace(TIME, (_, day, time = '00:00') => new Date(`${day}T${time}Z`).toISOString());
  if (Array.isArray(value)) return value.map(plain);
  if (typeof value !== 'object' || value === null) return value;
  const members = Object.keys(value)
    .sort()
    .map((key) => [key, plain(value[key])]);
  return Object.fromEntries(members.filter(([, member]) => !isEmpty(member)));
}

export const textOf = (value) => JSON.stringify(plain(value));

/** The same for equal rows in any order. */
export const textOfAll = (rows) => rows.map(textOf).sort().join();

export const without = (row, columns) => Object.fromEntries(Object.entries(row).filter(([column]) => !columns.includes(column)));

export const timeOf = (seconds) => new Date(seconds * 1000);
export const secondsOf = (time) => Date.parse(time) / 1000;

export function differences(found, wanted) {
  return Object.keys({ ...found, ...wanted })
    .filter((column) => textOf(found[column]) !== textOf(wanted[column]))
    .map((column) => `${column} is ${textOf(found[column])}, not ${textOf(wanted[column])}`);
}
