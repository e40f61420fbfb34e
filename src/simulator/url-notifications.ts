import { DAY, HOUR, isoSeconds, type Clock } from './clock.js';
import { SeededRandom } from './seeded-random.js';
import { Family, type Entry } from './feed-entries.js';
import { enveloped, readCount, readFrom, HttpError, route, type Call, type Reply, type Route } from './protocol.js';

const KEPT = 90 * DAY;
const BASE = '/api/networking/url/v1/notifications/query';

export class UrlNotifications {
  /** The notifications' times, which are generated like a family feed's, with ties and late arrivals. */
  readonly timeline: Family;
  /** Each URL's latest analysis time, among the notifications that have been served. */
  readonly analysed = new Map<string, number>();
  private tokenEpoch = 0;

  readonly routes: Route[] = [
    route('GET', `${BASE}/from/([^/]+)/([^/]+)(?:/page/([^/]+))?`, (call) => this.since(call)),
    route('GET', `${BASE}/latest(?:/page/([^/]+))?`, ({ parts: [token], query }) =>
      this.page(this.clock.now() - HOUR, 'latest', token, query),
    ),
  ];

  constructor(
    private readonly clock: Clock,
    private readonly seed: number,
    private readonly envelope: string,
  ) {
    this.timeline = new Family('urls', seed);
  }

  /** Invalidates every page token that has been issued so far. */
  expireTokens(): void {
    this.tokenEpoch++;
  }

  /** The notifications that a perfect client could have by now. */
  servable(): Record<string, unknown>[] {
    return [...this.timeline.visible(this.clock.now() - KEPT, this.clock.now())].map((entry) => this.render(entry));
  }

  private render({ recordOn, serial, fields }: Entry): Record<string, unknown> {
    const random = new SeededRandom(this.seed, 'url', recordOn, serial);
    const host = `${random.pick(['login', 'cdn', 'shop', 'files'])}-${random.between(1, 500)}.example`;
    const url = `${random.pick(['http', 'https'])}://${host}/${random.hash('md5').slice(0, 10)}/${random.pick(['index.php', 'Invoice.zip', 'update.exe'])}`;
    // The id is all digits and above 2^63, so it does not fit a 64-bit signed integer.
    const analysis_id = `${recordOn}${random.between(10_000, 99_999)}${10_000 + serial}`;
    const availability_status = random.chance(0.9) ? 'online' : 'offline';
    return { url, final_url: url, availability_status, analysis_id, analysis_time: isoSeconds(recordOn), ...fields };
  }

  private since({ parts: [format, value, token], query }: Call): Reply {
    const from = readFrom(format, value);
    if (from < this.clock.now() - KEPT) throw new HttpError(400, 'the start time must be within 90 days');
    return this.page(from, String(from), token, query);
  }

  /** A token names the first entry of the next page, and is good only with the start that it was given for. */
  private page(from: number, start: string, token: string | undefined, query: URLSearchParams): Reply {
    const prefix = `${this.tokenEpoch}-${start}-`;
    if (token && !token.startsWith(prefix)) throw new HttpError(400, 'invalid page');
    const [second = from, serial = 0] = token ? token.slice(prefix.length).split('-').map(Number) : [];
    const { entries, next } = this.timeline.page(second, this.clock.now(), readCount(query, 'limit', 1000), serial);
    const urls = entries.map((entry) => {
      const rendered = this.render(entry);
      this.analysed.set(rendered.url as string, Math.max(entry.recordOn, this.analysed.get(rendered.url as string) ?? 0));
      return rendered;
    });
    const next_page = next && `${prefix}${next.recordOn}-${next.serial}`;
    return enveloped(this.envelope, { urls: urls.length > 0 ? urls : undefined, next_page }, query.get('format'));
  }
}
