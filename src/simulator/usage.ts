// What the company and its users have used, and their quotas.
import { isoSeconds, type Clock } from './clock.js';
import { SeededRandom } from './seeded-random.js';
import type { Management } from './management.js';
import { enveloped, HttpError, route, type Call, type Route } from './protocol.js';

interface Used {
  queries: number;
  bytes?: number;
}

/** Usage by product, under the service's name for the product. */
type Products = Record<string, Used>;

interface Quota {
  limit_type: string;
  limit?: number;
  limit_size?: { value: number; unit: string };
  products: string[];
  users: string[];
  start_date?: string;
  end_date?: string;
}

const DAY_MS = 86_400_000;
const DOWNLOAD = 'TCA-0201 File Download';

/** The most queries that a user makes of each product in a day. */
const PRODUCTS = {
  'TCA-0101 File Reputation': 3000,
  [DOWNLOAD]: 200,
  'TCA-0403 URL Report': 600,
  'TCA-0407 Network Reputation': 900,
  'TCA-9999': 4,
};

function daysBetween(from: string, to: string): string[] {
  const length = (Date.parse(to) - Date.parse(from)) / DAY_MS + 1;
  return Array.from({ length }, (_, index) => new Date(Date.parse(from) + index * DAY_MS).toISOString().slice(0, 10));
}

function sumProducts(all: Products[]): Products {
  const total: Products = {};
  for (const [product, { queries, bytes }] of all.flatMap((products) => Object.entries(products))) {
    const sum = (total[product] ??= { queries: 0 });
    sum.queries += queries;
    if (bytes !== undefined) sum.bytes = (sum.bytes ?? 0) + bytes;
  }
  return total;
}

function report(products: Products): object[] {
  return Object.entries(products).map(([product, { queries, bytes }]) => {
    const figures = { number_of_queries: queries, used_bytes: bytes };
    return { product, ...figures, allocation: bytes === undefined ? undefined : [{ name: 'default', ...figures }] };
  });
}

export class Usage {
  /** If true, every user has generated usage on most days. Otherwise the only usage is what `restate` has set. */
  flowing = false;
  readonly quotas: Quota[] = [];
  /** What the monthly figures hold beyond the daily ones, by `MONTH USERNAME`. */
  readonly monthlyExtras = new Map<string, Products>();
  readonly routes: Route[];
  private readonly restated = new Map<string, Products>();

  constructor(
    private readonly clock: Clock,
    private readonly seed: number,
    envelope: string,
    private readonly management: Management,
  ) {
    const get = (path: string, answer: (whose: string | null, call: Call) => object): Route =>
      route('GET', `/api/customer_usage/v1/${path}`, (call) =>
        enveloped(envelope, answer(this.whose(call), call), call.query.get('format')),
      );
    this.routes = [
      get('usage/(company/)?daily', (whose, call) => this.daily(whose, call)),
      get('usage/(company/)?monthly', (whose, call) => this.monthly(whose, call)),
      get('usage/(company/)?date_range', (whose) => ({ usage_reports: this.dateRanges(whose) })),
      get('usage/yara', () => ({ product: 'TCA-0303 YARA Hunting', number_of_active_rulesets: 3 })),
      get('limits(/company)?', (whose) => ({
        limits: this.quotas
          .filter(({ users }) => whose === null || users.includes(whose))
          .map((quota) => ({ limit_exceeded: false, ...quota })),
      })),
    ];
  }

  /** Replaces a user's day. With null for the user, it replaces what the company used beyond its users. */
  restate(day: string, username: string | null, products: Products): void {
    this.restated.set(`${day} ${username}`, products);
  }

  /** Returns the current figures of a user's day. A null `username` means the company. */
  on(day: string, username: string | null): Products {
    if (day > this.today()) return {};
    const own = this.restated.get(`${day} ${username}`) ?? this.madeUp(day, username);
    return username === null ? sumProducts([own, ...[...this.management.users.keys()].map((user) => this.on(day, user))]) : own;
  }

  private today(): string {
    return isoSeconds(this.clock.now()).slice(0, 10);
  }

  /** Generates a day's usage. Today's grows by the hour. */
  private madeUp(day: string, username: string | null): Products {
    const random = new SeededRandom(this.seed, 'usage', day, username ?? '');
    if (!this.flowing || username === this.management.caller || random.chance(username === null ? 0.9 : 0.05)) return {};
    const elapsed = day < this.today() ? 1 : Math.floor((this.clock.now() % 86_400) / 3600) / 24;
    const busy = username === null ? 0.02 : [0, 6].includes(new Date(day).getUTCDay()) ? 0.35 : 1;
    const used = Object.entries(PRODUCTS).flatMap(([product, most]): [string, Used][] => {
      const queries = Math.floor(random.between(most / 4, most) * busy * elapsed);
      const bytes = queries * random.between(1_000_000, 20_000_000);
      return random.chance(0.85) && queries > 0 ? [[product, product === DOWNLOAD ? { queries, bytes } : { queries }]] : [];
    });
    return Object.fromEntries(used);
  }

  private whose({ parts: [company], query }: Call): string | null {
    const { caller, users } = this.management;
    const username = company ? null : (query.get('user') ?? caller);
    if (username !== caller) this.management.requireAdministrator();
    if (username !== null && !users.has(username)) throw new HttpError(400, 'that user is not in your company');
    return username;
  }

  private range({ query }: Call, pattern: RegExp): { from: string; to: string } | undefined {
    const [from, to] = [query.get('from'), query.get('to')];
    if (from === null && to === null) return undefined;
    if (from && to && pattern.test(from) && pattern.test(to) && from <= to) return { from, to };
    throw new HttpError(400, 'from and to go together, in that order');
  }

  private daily(whose: string | null, call: Call): object {
    const one = (date: string): { date: string; usage_report: object[] } => ({
      date,
      usage_report: report(this.on(date, whose)),
    });
    const range = this.range(call, /^\d{4}-\d\d-\d\d$/);
    if (!range) return one(call.query.get('date') ?? this.today());
    const days = daysBetween(range.from, range.to);
    if (days.length > 365) throw new HttpError(400, 'the span is more than 365 days');
    return { usage_reports: days.map(one).filter(({ usage_report }) => usage_report.length > 0) };
  }

  private monthly(whose: string | null, call: Call): object {
    const one = (month: string): object => {
      const days = daysBetween(`${month}-01`, `${month}-31`).filter((day) => day.startsWith(month));
      const extra = this.monthlyExtras.get(`${month} ${whose}`) ?? {};
      return { month, usage_report: report(sumProducts([...days.map((day) => this.on(day, whose)), extra])) };
    };
    const { from, to } = this.range(call, /^\d{4}-\d\d$/) ?? {};
    if (!from) return one(call.query.get('month') ?? this.today().slice(0, 7));
    return { usage_reports: [...new Set(daysBetween(`${from}-01`, `${to}-01`).map((day) => day.slice(0, 7)))].map(one) };
  }

  private dateRanges(whose: string | null): object[] {
    return this.quotas.flatMap(({ limit_type, products, start_date, end_date }) => {
      if (limit_type !== 'total' || !start_date || !end_date) return [];
      const all = sumProducts(daysBetween(start_date, end_date).map((day) => this.on(day, whose)));
      const { total } = sumProducts(products.map((product) => ({ total: all[product] ?? { queries: 0 } })));
      return { start_date, end_date, products, count: total?.queries, used_bytes: total?.bytes };
    });
  }
}
