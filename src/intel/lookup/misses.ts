// What a lookup says when it finds nothing. A miss is a claim, so it is made only about a text that was surely read as it was meant.
import type { Sql } from '../../backends/database/database.js';
import { FILE_ENDING } from '../../core/domain.js';
import { lazy } from '../../core/lazy.js';
import { MAX_VALUE_LENGTH, SEVERAL_VALUES } from '../../core/value.js';
import { retainedSince, sightingsSince } from '../../pipeline/retention.js';
import { NAME_LISTS, type NameKind } from '../../views/pivots.js';
import type { IndicatorOptions } from '../find.js';
import { isCve } from '../indicator.js';
import { similarName, subscriptions } from '../names.js';
import { shortReaches } from '../reach.js';
import type { Query } from './query.js';
import type { Known, LookupResult, NameType } from './result.js';

const NO_VALUE = 'It is no hash, URL, host name, address or range.';
const NO_COUNTS = { files: 0, urls: 0, domains: 0, ips: 0 };
const PRIVATE_NAMES = 'The names of files are searched only with the scope private.';

/** How many of a request's unknown names get a suggestion. */
const MAX_SUGGESTIONS = 5;

const SUBSCRIBE = 'add it to sources.family_feed.families in the config, as the service spells it, and restart `run`.';

/** Returns what explains each miss of one request. It gives nothing for a plain miss of a value. */
export function missExplainer(sql: Sql, withPrivate: boolean, as?: NameType): (query: Query) => Promise<Known> {
  const polled = lazy(() => subscriptions(sql));
  const kinds = (Object.keys(NAME_LISTS) as NameKind[]).filter((kind) => kind === (as ?? kind));
  let suggestions = 0;

  async function missOfName(word: string, type: NameType): Promise<Known> {
    if (type === 'file_name') return withPrivate ? { type } : { type: null, error: PRIVATE_NAMES };
    if ((type !== 'family' && type !== 'cve') || (await polled()).has(word.toLowerCase())) return { type, counts: NO_COUNTS };
    return { type, counts: NO_COUNTS, note: `Its feed is not subscribed to. To get it, ${SUBSCRIBE}` };
  }

  return async ({ value, word, doubt }) => {
    if (word && (as || isCve(word))) return missOfName(word, as ?? 'cve');
    if (value?.maybeSeveral) return { type: null, error: SEVERAL_VALUES };
    if (value && !doubt) {
      const mayBeFile = value.type === 'host' && FILE_ENDING.test(value.forms[0]);
      return mayBeFile
        ? { note: `It was read as a host name. ${withPrivate ? 'No file of that name is held either.' : PRIVATE_NAMES}` }
        : {};
    }
    if (!word)
      return { type: null, error: doubt ?? `${NO_VALUE} Nor is it a name. A value has at most ${MAX_VALUE_LENGTH} characters.` };
    if ((await polled()).has(word.toLowerCase())) return missOfName(word, 'family');
    const similar = suggestions++ < MAX_SUGGESTIONS && (await similarName(sql, word, kinds, withPrivate));
    const sentences = [
      doubt ?? NO_VALUE,
      `No family, actor, ${withPrivate ? 'tag, threat name or file' : 'tag or threat name'} that is held has this name.`,
      similar && `Did you mean ${similar}?`,
      !withPrivate && word.includes('.') && PRIVATE_NAMES,
      /^\p{L}[\p{L}\p{N} _-]{1,39}$/u.test(word) && `If it is a family, its feed is not subscribed to: ${SUBSCRIBE}`,
    ];
    return { type: null, error: sentences.filter(Boolean).join(' ') };
  };
}

/** A URL's host may give a verdict to a text that was no URL, or more than one. The rest of that text has then not been searched. */
export function noteOnHit({ value, doubt }: Query, known?: Known): Known {
  const why = value?.type === 'url' && known?.match && (value.maybeSeveral ? SEVERAL_VALUES : doubt);
  return why ? { note: `It was read as one URL. ${why}` } : {};
}

/** Tells each miss how far back the search went, if that was cut short. The lake is searched only for hashes and URLs. */
export async function addReach(sql: Sql, results: LookupResult[], { history, active_for }: IndicatorOptions): Promise<void> {
  const misses = results.filter(({ found, error }) => !found && !error);
  if (misses.length === 0) return;
  const [lost, reaches] = [await sightingsSince(sql), await shortReaches(sql, active_for)];
  const retained = lazy(() => retainedSince(sql));
  for (const result of misses) {
    const type = result.type ?? '';
    const source = ['url', 'host', 'ip'].includes(type) ? 'url_notifications' : 'family_feed';
    const cut = history && ['md5', 'sha1', 'sha256', 'url'].includes(type) ? undefined : lost;
    // Retention keeps what an event says of a file, but not the file's name.
    const limits = type === 'file_name' ? [await retained()] : [cut, reaches.find((reach) => reach.source === source)?.since];
    const sinceMs = Math.max(...limits.map((since) => Number(since ?? 0)));
    if (sinceMs > 0) result.searched_since = new Date(sinceMs).toISOString();
  }
}
