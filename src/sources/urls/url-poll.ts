// The code that fetching reports and fetching files share. It charges the daily budget, and tells a failure that one URL causes
// from a failure of the service.
import type { Cloud } from '../../api/cloud/cloud.js';
import type { HttpRequest } from '../../api/http.js';
import { UrlApi } from '../../api/cloud/urls.js';
import { dayOf } from '../../core/calendar.js';
import { Failure } from '../../core/failure.js';
import { isJsonObject, type Json } from '../../core/json.js';
import { HOUR } from '../../core/time.js';
import type { RawPage } from '../../records/page.js';
import { contentDigest } from '../changes.js';
import type { Step } from '../source.js';
import type { QueuedUrl, UrlSelection } from './queued-url.js';
import type { UrlQueue } from './url-queue.js';

export interface UrlPollRules extends UrlSelection {
  daily_budget: number;
  settle_time: number;
  refresh_interval: number;
  active_for: number;
}

/** The URL whose report is requested to check that the service works at all. */
export const PROBE_URL = 'http://example.com/';

/** How long a URL waits for a retry, in seconds, after a request for that URL alone has failed. */
export const RETRY_DELAY = HOUR;

/** Nothing is sent in the last seconds of a day, since the service might count it against the next. */
const MIDNIGHT_MARGIN = 5;

/** Whether the service understood the request and rejected it, so that a retry would not help. */
export function isRefusal(failure: Failure): boolean {
  return [400, 404, 413, 422].includes(failure.details.status ?? 0);
}

/** A digest for detecting changes to an entry. It omits the links that expire in an hour, which differ in every response. */
export const entryDigest = (entry: Json): string => contentDigest(entry, /"(?:screenshot|dom)_url":"[^"]*"/g);

export function textOf(entry: Json, field: string): string {
  return isJsonObject(entry) && typeof entry[field] === 'string' ? entry[field] : '';
}

/** Tells the dead letters of a URL apart, so that resolving one does not hide a refusal after a later analysis. */
export const deadLetterKey = ({ url_digest, analysed_at }: QueuedUrl): string => `${url_digest}/${analysed_at}`;

/** The suffix of a dead letter's identity when the dead letter is about a URL's files rather than its report. */
export const FILES_SUFFIX = '/files';

/** One poll's access to the service and the queue. */
export class UrlPoll {
  readonly api: UrlApi;
  /** The failures that did not stop the poll. The poll throws the first of them when it ends. */
  readonly deferredErrors: Failure[] = [];

  constructor(
    readonly cloud: Cloud,
    readonly queue: UrlQueue,
    readonly rules: UrlPollRules,
    readonly signal: AbortSignal,
  ) {
    this.api = new UrlApi(cloud);
  }

  async budgetLeft(): Promise<number> {
    return this.rules.daily_budget - (await this.queue.spent(this.today()));
  }

  /**
   * Returns request options that charge the budget before each attempt, since an attempt costs quota even if its response is
   * lost.
   */
  chargeBudget(items: number): Pick<HttpRequest, 'signal' | 'meter'> {
    const meter: HttpRequest['meter'] = async () => {
      const day = this.today();
      const nearMidnight = day !== this.today(MIDNIGHT_MARGIN);
      if (nearMidnight || !(await this.queue.spend(day, items, this.rules.daily_budget)))
        throw new Failure('over_budget', "The day's budget is spent");
      return () => this.queue.spend(day, -items, Infinity);
    };
    return { signal: this.signal, meter };
  }

  /** Catches and returns a failure that the requested URLs may have caused. Any other error is rethrown. */
  attempt<T>(request: Promise<T>): Promise<T | Failure> {
    return request.catch((error: unknown) => {
      const isOfUrls = error instanceof Failure && !['over_budget', 'quota', 'credentials', 'certificate'].includes(error.code);
      if (this.signal.aborted || !isOfUrls) throw error;
      return error;
    });
  }

  /** Rejects unless the service gives reports, so that no URL is blamed for an outage or a wrong config. */
  async requireWorkingService(): Promise<void> {
    const { document } = await this.api.reports([PROBE_URL], this.chargeBudget(1));
    if (document.entries.length === 0)
      throw new Failure('bad_response', `The cloud gives no report for any URL, not even for ${PROBE_URL}`);
  }

  step(pages: RawPage[]): Step {
    return { pages, cursor: {}, position: this.cloud.now() };
  }

  private today(secondsAhead = 0): string {
    return dayOf(this.cloud.now() + secondsAhead);
  }
}
