// What fetching reports and fetching files share: the budget, and telling a URL's fault from the service's.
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

export interface FollowUpRules extends UrlSelection {
  daily_budget: number;
  settle_time: number;
  refresh_interval: number;
  active_for: number;
}

/** Asked about to see whether the service works at all. */
export const HARMLESS_URL = 'http://example.com/';

/** How long a URL waits after a request for it alone has failed. */
export const POSTPONEMENT = HOUR;

/** Nothing is sent in the last seconds of a day, since the service might count it against the next. */
const MIDNIGHT_MARGIN = 5;

/** The service understood the request, and will not answer it. */
export function isRefusal(failure: Failure): boolean {
  return [400, 404, 413, 422].includes(failure.details.status ?? 0);
}

/** Tells whether an entry has changed. Links that last an hour are left out, since they differ every time. */
export const entryDigest = (entry: Json): string => contentDigest(entry, /"(?:screenshot|dom)_url":"[^"]*"/g);

export function textOf(entry: Json, field: string): string {
  return isJsonObject(entry) && typeof entry[field] === 'string' ? entry[field] : '';
}

/** Tells the dead letters of a URL apart, so that resolving one does not hide a refusal after a later analysis. */
export const deadLetterKey = ({ url_digest, analysed_at }: QueuedUrl): string => `${url_digest}/${analysed_at}`;

/** Ends the identity of a dead letter that is about a URL's files, and not its report. */
export const FILES_SUFFIX = '/files';

/** One poll's access to the service and the queue. */
export class FollowUp {
  readonly api: UrlApi;
  /** The failures that did not stop the poll. It ends with the first of them. */
  readonly deferredErrors: Failure[] = [];

  constructor(
    readonly cloud: Cloud,
    readonly queue: UrlQueue,
    readonly rules: FollowUpRules,
    readonly signal: AbortSignal,
  ) {
    this.api = new UrlApi(cloud);
  }

  async budgetLeft(): Promise<number> {
    return this.rules.daily_budget - (await this.queue.spent(this.today()));
  }

  /** Each try is paid for before it is made, since one whose answer is lost costs quota all the same. */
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

  /** Resolves to a failure that might be the fault of what was asked for, and rejects with any other. */
  attempt<T>(request: Promise<T>): Promise<T | Failure> {
    return request.catch((error: unknown) => {
      if (
        this.signal.aborted ||
        !(error instanceof Failure) ||
        ['over_budget', 'quota', 'credentials', 'certificate'].includes(error.code)
      )
        throw error;
      return error;
    });
  }

  /** Rejects unless the service gives reports, so that no URL is blamed for an outage or a wrong config. */
  async requireWorkingService(): Promise<void> {
    const { document } = await this.api.reports([HARMLESS_URL], this.chargeBudget(1));
    if (document.entries.length === 0)
      throw new Failure('bad_response', `The cloud gives no report for any URL, not even for ${HARMLESS_URL}`);
  }

  step(pages: RawPage[]): Step {
    return { pages, cursor: {}, position: this.cloud.now() };
  }

  private today(secondsAhead = 0): string {
    return dayOf(this.cloud.now() + secondsAhead);
  }
}
