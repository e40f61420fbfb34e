import type { Json } from '../../core/json.js';
import { DAY } from '../../core/time.js';
import type { Cloud } from './cloud.js';
import type { Answer } from '../document.js';
import { JSON_HEADERS, type HttpRequest } from '../http.js';
import * as documents from './url-documents.js';

export const NOTIFICATIONS_MAX_AGE = 90 * DAY;
export const URLS_PER_REQUEST = 100;

const BASE = '/api/networking/url/v1';

type RequestOptions = Pick<HttpRequest, 'signal' | 'meter' | 'retries'>;

export interface FilesQuery {
  /** Give this or `analysis_id`. */
  url?: string;
  analysis_id?: string;
  last_analysis?: boolean;
  classification?: string;
  /** The `next_page` of the page before. */
  page?: string;
}

/** The URL APIs. Unless the cloud's option `private` is off, they ask the service not to share the URLs. List entries are not validated. */
export class UrlApi {
  constructor(private readonly cloud: Cloud) {}

  /**
   * The notifications from the Unix second `from` on, or else those of the last hour. `page` is the `next_page` of a request with
   * the same `from`.
   */
  notifications(
    { from, page, limit = 1000 }: { from?: number; page?: string | null; limit?: number },
    options: RequestOptions = {},
  ): Promise<Answer<documents.NotificationPage>> {
    const range = from === undefined ? 'latest' : `from/timestamp/${Math.floor(from)}`;
    const path = `${BASE}/notifications/query/${range}${page ? `/page/${encodeURIComponent(page)}` : ''}`;
    return this.cloud.call(
      { ...options, group: 'notifications', path, query: { format: this.cloud.format, limit } },
      documents.notificationPage,
    );
  }

  report(url: string): Promise<Answer<documents.UrlReportDocument>> {
    return this.cloud.call(this.query('report/query', { url }, {}), documents.urlReport);
  }

  /** The reports of up to 100 URLs, each of which costs quota. Read each entry with `urlReport`. */
  reports(urls: string[], options: RequestOptions = {}): Promise<Answer<{ entries: Json[] }>> {
    return this.cloud.call({ ...this.query('report/bulk_query', { urls }, options), cost: urls.length }, documents.bulkReports);
  }

  /** One page of the files that were downloaded from a URL, in the extended format. Read each file with `downloadedFile`. */
  files(query: FilesQuery, options: RequestOptions = {}): Promise<Answer<documents.FilesPage>> {
    return this.cloud.call(this.query('downloaded_files/query', { ...query, extended: true }, options), documents.filesPage);
  }

  private query(endpoint: string, fields: object, options: RequestOptions): HttpRequest {
    const body = this.cloud.queryBody({ ...fields, response_format: this.cloud.format, private: this.cloud.private });
    return { ...options, group: 'urls', method: 'POST', path: `${BASE}/${endpoint}/json`, headers: JSON_HEADERS, body };
  }
}
