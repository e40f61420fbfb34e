import { queryRow, type Database } from '../../backends/database/database.js';
import { readAllowEntries } from '../../intel/allow-entries.js';
import { findCovering } from '../../intel/covering.js';
import { badUrlsOn } from '../../intel/evidence.js';
import { findIndicators, type IndicatorOptions } from '../../intel/find.js';
import { similarUrls } from '../../intel/url-keys.js';
import { StoredFilter } from '../filter/stored.js';
import type { Held } from '../extract/search.js';
import type { Known } from './known.js';

const ASK_AGAIN_MS = 1000;

const exists = (type: keyof Held): string => `EXISTS (SELECT FROM threatweir.sighted WHERE what = '${type}') AS ${type}`;

/** The database's indicators, private ones included. `settle` resolves once nothing is being written. */
export function knownInDatabase(
  database: Database,
  { active_for, history }: Omit<IndicatorOptions, 'private'>,
): Known & { settle(): Promise<void> } {
  const options = { active_for, history, private: true };
  const filter = new StoredFilter(database);
  const held = { domain: false, ip: false };
  let askedAt = -Infinity;
  return {
    held,
    async refresh(logBytes) {
      if (!(held.domain && held.ip) && performance.now() - askedAt >= ASK_AGAIN_MS) {
        Object.assign(held, await queryRow<Held>(database, `SELECT ${exists('domain')}, ${exists('ip')}`));
        askedAt = performance.now();
      }
      // The filter lacks what only the lake has.
      return history ? undefined : filter.current(logBytes);
    },
    settle: () => filter.saving,
    similarUrls: (urls, near) => similarUrls(database, urls, near),
    badUrlsOn: (hosts) => badUrlsOn(database, hosts, false, true),
    indicators: (values) => findIndicators(database, values, options),
    covering: (hosts, needsAllowance) => findCovering(database, hosts, options, needsAllowance),
    allowed: async (urls) => (await readAllowEntries(database, urls)).map(({ value }) => value),
  };
}
