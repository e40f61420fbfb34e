import type { Json } from '../../core/json.js';
import { DAY } from '../../core/time.js';
import type { Cloud } from './cloud.js';
import type { Answer } from '../document.js';
import type { HttpRequest } from '../http.js';
import * as documents from './url-documents.js';

export const NOTIFICATIONS_OLDEST = 90 * DAY;
export const URLS_PER_REQUEST = 100;

const BASE = '/api/networking/url/v1';

type Control = Pick<HttpRequest, 'signal' | 'meter' | 'retries'>;

export interface FilesQuery {
  /** Give this or `analysis_id`. */
  url?: string;
  analysis_id?: string;
  last_analysis?: boolean;
  classification?: string;
  /** The `next_page` of the page before. */
  page?: string;
}

/** The URL APIs. The service may share a URL that it is asked about with third parties. The members of lists come unchecked. */
export class UrlApi {
  constructor(private readonly cloud: Cloud) {}

  /** From the second `from` on, or else of the last hour. `page` is the `next_page` of a request with the same `from`. */
  notifications(
    { from, page, limit = 1000 }: { from?: number; page?: string | null; limit?: number },
    control: Control = {},
  ): Promise<Answer<documents.NotificationPage>> {
    const range = from === undefined ? 'latest' : `from/timestamp/${Math.floor(from)}`;
    const path = `${BASE}/notifications/query/${range}${page ? `/page/${encodeURIComponent(page)}` : ''}`;
    return this.cloud.call(
      { ...control, group: 'notifications', path, query: { format: this.cloud.format, limit } },
      documents.notificationPage,
    );
  }

  report(url: string): Promise<Answer<documents.UrlReportDocument>> {
    return this.cloud.call(this.query('report/query', { url }, {}), documents.urlReport);
  }

  /** For up to 100 URLs, each of which costs quota. Read each entry with `urlReport`. */
  reports(urls: string[], control: Control = {}): Promise<Answer<{ entries: Json[] }>> {
    return this.cloud.call({ ...this.query('report/bulk_query', { urls }, control), cost: urls.length }, documents.bulkReports);
  }

  /** One page, extended. Read each file with `downloadedFile`. */
  files(query: FilesQuery, control: Control = {}): Promise<Answer<documents.FilesPage>> {
    return this.cloud.call(this.query('downloaded_files/query', { ...query, extended: true }, control), documents.filesPage);
  }

  private query(endpoint: string, fields: object, control: Control): HttpRequest {
    const body = this.cloud.queryBody({ ...fields, response_format: this.cloud.format });
    return {
      ...control,
      group: 'urls',
      method: 'POST',
      path: `${BASE}/${endpoint}/json`,
      headers: { 'content-type': 'application/json' },
      body,
    };
  }
}
