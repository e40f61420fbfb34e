import { DAY, type Clock } from './clock.js';
import { SeededRandom } from './seeded-random.js';
import { Family, type Entry } from './feed-entries.js';
import { enveloped, readCount, readFrom, HttpError, route, type Call, type Reply, type Route } from './protocol.js';

const MAX_COUNT = 1000;
const BASE = '/api/feed/malware/detection/family/v2/index/family_name/search/([^/]+)';

/**
 * The API's documentation allows several interpretations of `time_range.to`:
 * - `paging`: the last entry's time on a full page, and otherwise the time of the request;
 * - `last-entry`: the last entry's time, or `from` if there is none;
 * - `request-time`: always the time of the request;
 * - `whole-seconds`: a page leaves out a last second that does not fit, and `to` is that second.
 */
export const READINGS = ['paging', 'last-entry', 'request-time', 'whole-seconds'] as const;
export type Reading = (typeof READINGS)[number];

/** Builds one page of a family's feed, ending it where the service would. */
export function buildPage(
  family: Family,
  from: number,
  now: number,
  count: number,
  reading: Reading,
): { entries: Entry[]; to: number } {
  const { entries, next } = family.page(from, now, count);
  const last = entries.at(-1)?.recordOn ?? from;
  if (reading === 'whole-seconds' && next) {
    const whole = entries.filter(({ recordOn }) => recordOn < next.recordOn);
    return { entries: whole.length > 0 ? whole : entries, to: next.recordOn };
  }
  const paged = reading === 'last-entry' || (reading === 'paging' && entries.length === count);
  return { entries, to: paged ? last : now };
}

export class FamilyFeeds {
  reading: Reading = 'paging';
  private readonly families = new Map<string, Family>();
  private readonly servedEntries = new Map<Entry, Family>();

  readonly routes: Route[] = [
    route('GET', `${BASE}/from/([^/]+)/([^/]+)`, (call) => this.since(call)),
    route('GET', `${BASE}/latest`, (call) => this.latest(call)),
  ];

  constructor(
    private readonly clock: Clock,
    private readonly seed: number,
    private readonly envelope: string,
  ) {}

  /** Returns the family of this name, and creates it if it does not exist. */
  family(name: string): Family {
    const family = this.families.get(name) ?? new Family(name, this.seed);
    this.families.set(name, family);
    return family;
  }

  /** The entries that have been put into a response, each once. */
  served(): Record<string, unknown>[] {
    return [...this.servedEntries].map(([entry, family]) => ({ feed: family.name, ...family.render(entry) }));
  }

  /** The entries that a perfect client could have fetched by now: the first 1,000 of each second in the feed's window. */
  servable(): Record<string, unknown>[] {
    return this.visible((serial) => serial < MAX_COUNT);
  }

  /** The entries that are visible by now but that no request can reach, because their second holds more than 1,000. */
  unservable(): Record<string, unknown>[] {
    return this.visible((serial) => serial >= MAX_COUNT);
  }

  private visible(wanted: (serial: number) => boolean): Record<string, unknown>[] {
    const now = this.clock.now();
    return [...this.families.values()].flatMap((family) =>
      [...family.visible(now - 365 * DAY, now)]
        .filter(({ serial }) => wanted(serial))
        .map((entry) => ({ feed: family.name, ...family.render(entry) })),
    );
  }

  private since({ parts: [name = '', format, value], query }: Call): Reply {
    const now = this.clock.now();
    const from = readFrom(format, value);
    if (!(from >= now - 365 * DAY && from <= now - 60))
      throw new HttpError(400, 'the time must be between 365 days and 60 seconds ago');
    const family = this.families.get(name) ?? new Family(name, this.seed);
    const { entries, to } = buildPage(family, from, now, readCount(query, 'count', 100), this.reading);
    return this.page(family, entries, { from, to }, query);
  }

  private latest({ parts: [name = ''], query }: Call): Reply {
    const now = this.clock.now();
    const family = this.families.get(name) ?? new Family(name, this.seed);
    const entries = [...family.visible(now - 30 * DAY, now - 60)].slice(-readCount(query, 'count', 100));
    return this.page(family, entries, { from: entries[0]?.recordOn ?? now - 30 * DAY, to: now - 60 }, query);
  }

  private page(family: Family, entries: Entry[], time_range: { from: number; to: number }, query: URLSearchParams): Reply {
    const theme = family.name.startsWith('CVE-')
      ? 'exploit'
      : new SeededRandom(family.name).pick(['apt', 'financial', 'retail', 'ransomware']);
    const rendered = entries.map((entry) => family.render(entry));
    const feed = { name: 'Simulated family feed', family_name: family.name, categories: [theme], time_range, entries: rendered };
    const reply = enveloped(this.envelope, { feed }, query.get('format'));
    for (const entry of entries) this.servedEntries.set(entry, family);
    return reply;
  }
}
