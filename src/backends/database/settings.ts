import { readdirSync } from 'node:fs';
import { packagePath } from '../../core/package.js';

export type Settings = Record<string, string | number>;

/** Every statement runs with these, whatever the server's defaults. JIT compiling would take longer than a lookup does. */
export const COMMON_SETTINGS: Settings = {
  TimeZone: "'UTC'",
  DateStyle: 'ISO',
  bytea_output: 'hex',
  search_path: 'threatweir, public',
  jit: 'off',
};

export function migrationNames(directory = packagePath('sql')): string[] {
  return readdirSync(directory)
    .filter((name) => name.endsWith('.sql'))
    .sort();
}

/** Tells the database which release is writing. Its tables refuse a release that lacks their last migration. */
export const RELEASE_SETTINGS: Settings = { 'threatweir.migration': `'${migrationNames().at(-1)}'` };

/** The statements that apply `settings`, whose values are SQL, to the session or to the present transaction. */
export function setStatements(scope: 'SESSION' | 'LOCAL', settings: Settings): string {
  return Object.entries(settings)
    .map(([name, value]) => `SET ${scope} ${name} = ${value}`)
    .join('; ');
}
