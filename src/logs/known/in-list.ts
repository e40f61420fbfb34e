import { networksAround, prefixLength, readAddress } from '../../core/address.js';
import { groupBy } from '../../core/collections.js';
import { domainsAround } from '../../core/domain.js';
import { isEmptyFileHash } from '../../core/hashes.js';
import { lazy } from '../../core/lazy.js';
import { isoTime } from '../../core/time.js';
import { canonicalise } from '../../core/url-key.js';
import type { Covering } from '../../intel/covering.js';
import { mostSevere, type Found } from '../../intel/find.js';
import { NO_FACTS } from '../../intel/indicator.js';
import { subjectOf } from '../../intel/subjects/index.js';
import { keysToSeek, knownUrls, similarAmong } from '../../intel/url-keys.js';
import type { SubjectType } from '../../records/sighting.js';
import { namesOf, type Statement } from '../../sources/feeds/statement.js';
import { LAST_DAY } from '../../views/sightings.js';
import { ADD, compact, expectHashes, KEY_DIGITS, LEAST_LOG_BYTES, newFilter, type Filter } from '../filter/filter.js';
import type { Known } from './known.js';

const ownNames = (statement: Statement): string[] => [...new Set(namesOf(statement))].filter((name) => !isEmptyFileHash(name));

function indicatorOf({ type, value, sha256, md5, verdict = 'malicious', families = [], expires_at }: Statement): Found {
  const active_until = expires_at === undefined ? LAST_DAY : isoTime(expires_at);
  const subject = subjectOf(type, value, { sha256: sha256 ?? null, md5: md5 ?? null, size: null });
  return { ...NO_FACTS, id: value, subject, verdict, families, active_until, updated_at: '', allowedAs: null, past: [] };
}

function filterOf(statements: Statement[]): Filter {
  const filter = newFilter();
  expectHashes(filter, 3 * statements.length);
  for (const statement of statements)
    for (const name of ownNames(statement))
      ADD[statement.type](filter, statement.type === 'file' ? name.slice(0, KEY_DIGITS) : name);
  return compact(filter);
}

/** The values of a file, such as an advisory. Nothing is allowed. */
export function knownInList(statements: Statement[]): Known {
  const byName = new Map<string, Statement[]>();
  for (const statement of statements)
    for (const name of ownNames(statement)) if (!byName.get(name)?.push(statement)) byName.set(name, [statement]);
  const filter = lazy(() => filterOf(statements));
  const byType = groupBy(statements, ({ type }) => type);
  const valuesOf = (type: SubjectType): string[] => (byType.get(type) ?? []).map(({ value }) => value);
  const urls = knownUrls(valuesOf('url'));
  const byHost = groupBy(valuesOf('url'), (url) => canonicalise(url).host);
  const prefixes = new Set(valuesOf('ip').map(prefixLength));

  function indicator(name: string): Found[] {
    const all = (byName.get(name) ?? []).map(indicatorOf);
    const worst = mostSevere(all);
    return worst ? [{ ...worst, families: [...new Set(all.flatMap(({ families }) => families))] }] : [];
  }

  function covering(host: string): [string, Covering][] {
    const address = readAddress(host);
    const around = address ? networksAround(address, prefixes) : domainsAround(host);
    const indicators = around.flatMap(indicator);
    return indicators.length > 0 ? [[host, { value: address ?? host, indicators }]] : [];
  }

  return {
    held: { domain: byType.has('domain'), ip: byType.has('ip') },
    refresh: (logBytes) => Promise.resolve(logBytes < LEAST_LOG_BYTES ? undefined : filter()),
    similarUrls: (wanted, near) =>
      Promise.resolve(
        new Map(Array.from(wanted, (given) => [given, similarAmong(urls, { given, keys: keysToSeek(given, near) }, near)])),
      ),
    badUrlsOn: (hosts) => Promise.resolve([...hosts].flatMap((host) => (byHost.get(host) ?? []).map((url) => ({ host, url })))),
    indicators: ({ file, url }) =>
      Promise.resolve(new Map([...file, ...url].flatMap((name) => indicator(name).map((found) => [name, found])))),
    covering: (hosts) => Promise.resolve(new Map(hosts.flatMap(covering))),
    allowed: () => Promise.resolve([]),
  };
}
