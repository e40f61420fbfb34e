import { z } from 'zod';
import { DAY, isoSeconds, type Clock } from './clock.js';
import { SeededRandom } from './seeded-random.js';
import { enveloped, readQuery, HttpError, route, type Call, type Reply, type Route } from './protocol.js';

const BASE = '/api/networking/url/v1';

const common = { response_format: z.string().default('xml'), private: z.boolean().default(false) };
const singleQuery = z.object({ ...common, url: z.string() });
const bulkQuery = z.object({ ...common, urls: z.array(z.string()).min(1).max(100) });
const filesQuery = z.object({
  ...common,
  url: z.string(),
  page: z.string().default('0'),
  limit: z.int().default(1000),
  extended: z.boolean().default(false),
  classification: z.string().optional(),
});

/** A test's overrides of the data that is generated for a URL. */
export interface UrlOverrides {
  classification?: string;
  files?: number;
  /** If set, a request that names the URL gets this status, or 400 for `true`. */
  refused?: boolean | number;
  /** Whether bulk responses leave the URL out. */
  omitted?: boolean;
}

export class UrlReports {
  readonly facts = new Map<string, UrlOverrides>();
  /** The quota that has been used, by UTC date. */
  readonly quota = new Map<string, number>();
  /** The URLs whose reports have been served, in order. */
  readonly asked: string[] = [];
  /** The URLs that were asked about without `private`, which the real service may pass on. */
  readonly shared = new Set<string>();

  readonly routes: Route[] = [
    route('POST', `${BASE}/report/query/json`, (call) => this.single(call)),
    route('POST', `${BASE}/report/bulk_query/json`, (call) => this.bulk(call)),
    route('POST', `${BASE}/downloaded_files/query/json`, (call) => this.filesPage(call)),
  ];

  constructor(
    private readonly clock: Clock,
    private readonly seed: number,
    private readonly envelope: string,
    private readonly analysed: Map<string, number>,
  ) {}

  classification(url: string): string {
    const roll = new SeededRandom(this.seed, url).fraction();
    return (
      this.facts.get(url)?.classification ??
      (roll < 0.08 ? 'malicious' : roll < 0.12 ? 'suspicious' : roll < 0.6 ? 'known' : 'unknown')
    );
  }

  files(url: string, extended = true): Record<string, unknown>[] {
    const count = this.facts.get(url)?.files ?? new SeededRandom(this.seed, url, 'files').between(0, 3);
    const time = isoSeconds(this.analysed.get(url) ?? 1_767_225_600);
    return Array.from({ length: count }, (_, index) => {
      const random = new SeededRandom(this.seed, url, index);
      const bad = index === 0 && this.classification(url) === 'malicious';
      const threat = {
        threat_level: 5,
        threat_name: 'Win32.Infostealer.MockStealer',
        malware_type: 'Infostealer',
        malware_family: 'MockStealer',
        platform: 'Win32',
      };
      return {
        sha1: random.hash('sha1'),
        sha256: random.hash('sha256'),
        md5: random.hash('md5'),
        classification: bad ? 'MALICIOUS' : 'KNOWN',
        ...{ sample_size: random.between(300, 900_000), sample_type: bad ? 'PE/Exe' : 'Text/HTML', sample_available: true },
        ...{ first_download: time, last_download: time, first_seen: time, last_seen: time },
        ...(extended && (bad ? threat : { threat_level: 0, trust_factor: 5 })),
      };
    });
  }

  private report(url: string): object {
    const random = new SeededRandom(this.seed, url, 'report');
    const classification = this.classification(url);
    const bad = ['malicious', 'suspicious'].includes(classification);
    const analysed = this.analysed.get(url);
    const run = (time: number): object => ({
      analysis_id: `${time}0000000001`,
      analysis_time: isoSeconds(time),
      http_response_code: 200,
      availability_status: 'online',
      serving_ip_address: `203.0.113.${new SeededRandom(url, time).between(1, 254)}`,
      redirection_count: 1,
      redirection_chain: [url, `${url}?landed`],
    });
    const sandbox = {
      analysis_id: random.hash('md5'),
      analysis_time: isoSeconds(analysed ?? 0),
      platform: 'windows11',
      classification: bad ? 'MALICIOUS' : 'NO_THREATS_FOUND',
      risk_score: bad ? 9 : 0,
    };
    const history = analysed && {
      first_analysis: isoSeconds(analysed - DAY),
      analysis_count: 2,
      last_analysis: run(analysed),
      analysis_history: [run(analysed), run(analysed - DAY)],
    };
    this.asked.push(url);
    return {
      ...{ requested_url: url, sha1: random.hash('sha1'), base64: Buffer.from(url).toString('base64url'), classification },
      ...(classification !== 'unknown' && {
        reason: bad ? 'file_reputation' : 'whitelist',
        threat_level: bad ? 4 : 0,
        categories: [bad ? 'malware_file' : 'shopping'],
      }),
      ...(bad && { threat_name: 'Web.Hyperlink.MockStealer' }),
      ...(analysed && {
        last_seen: isoSeconds(analysed),
        dynamic_analysis: { analysis_history: [sandbox], last_analysis: sandbox },
      }),
      analysis: history ? { ...history, statistics: { total: this.files(url).length } } : {},
      third_party_reputations: {
        sources: [{ source: 'made_up_list', detection: bad ? 'malicious' : 'undetected' }],
        statistics: { total: 1, malicious: Number(bad) },
      },
    };
  }

  private receive(urls: string[], query: { private: boolean }): void {
    if (!query.private) for (const url of urls) this.shared.add(url);
    const refusal = urls.map((url) => this.facts.get(url)?.refused).find(Boolean);
    if (refusal) throw new HttpError(refusal === true ? 400 : refusal, 'invalid url');
    const day = isoSeconds(this.clock.now()).slice(0, 10);
    this.quota.set(day, (this.quota.get(day) ?? 0) + urls.length);
  }

  private single(call: Call): Reply {
    const { url, response_format, ...query } = readQuery(call, this.envelope, singleQuery);
    this.receive([url], query);
    return enveloped(this.envelope, this.report(url), response_format);
  }

  private bulk(call: Call): Reply {
    const { urls, response_format, ...query } = readQuery(call, this.envelope, bulkQuery);
    this.receive(urls, query);
    const entries = urls.filter((url) => !this.facts.get(url)?.omitted).map((url) => this.report(url));
    return enveloped(this.envelope, { entries }, response_format);
  }

  private filesPage(call: Call): Reply {
    const { url, page, limit, extended, classification, response_format, ...query } = readQuery(call, this.envelope, filesQuery);
    this.receive([url], query);
    const all = this.files(url, extended).filter((file) => file.classification === (classification ?? file.classification));
    const end = Number(page) + limit;
    const files = all.slice(Number(page), end);
    const next_page = end < all.length ? String(end) : undefined;
    const content = { requested_url: url, total_files_count: all.length, files: files.length > 0 ? files : undefined, next_page };
    return enveloped(this.envelope, content, response_format);
  }
}
