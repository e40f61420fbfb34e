import type { Cloud } from '../api/cloud.js';
import type { Answer } from '../api/document.js';
import type { HttpRequest } from '../api/http.js';
import { urlReport, type FilesPage, type UrlReportDocument } from '../api/url-documents.js';
import { UrlApi, URLS_PER_REQUEST } from '../api/urls.js';
import { describe, Failure, isFailure } from '../core/failure.js';
import { isJsonObject, pruned, stringifyJson, withSortedKeys, type Json } from '../core/json.js';
import { isoTime, readTime } from '../core/time.js';
import { MAX_DEPTH } from '../records/columns.js';
import { digest } from '../records/kind.js';
import { rawPage, rejectPage, type RawPage } from '../records/page.js';
import { urlColumns } from '../records/url.js';
import { isWorse, verdictOf } from '../records/verdict.js';
import type { Step } from './source.js';
import type { QueuedUrl, ReportOutcome, UrlQueue, UrlSelection } from './url-queue.js';

export interface FollowUpRules extends UrlSelection {
  daily_budget: number;
  settle_time: number;
  refresh_interval: number;
  active_for: number;
}

/** A report that still lacks the notified analysis is asked for again for this many times `settle_time`. */
const SETTLE_ROUNDS = 4;

const FILE_REQUESTS_AT_ONCE = 8;

/** If this many URLs are all refused, the request may be at fault. A harmless URL then shows whether it is. */
const SUSPICIOUS_REFUSALS = 10;
const HARMLESS_URL = 'http://example.com/';

/** When a URL's report is to be asked for again: while its analysis settles, and for as long as it is bad and active. */
export function nextDue(report: UrlReportDocument, analysedAt: number | null, now: number, rules: FollowUpRules): number | null {
  const { analysis_history, last_analysis } = report.analysis;
  const lastAnalysis = [...analysis_history, last_analysis].reduce(
    (latest, run) => Math.max(latest, readTime(run?.analysis_time) ?? 0),
    0,
  );
  if (analysedAt !== null && now < analysedAt + rules.settle_time) return analysedAt + rules.settle_time;
  if (analysedAt !== null && lastAnalysis < analysedAt && now < analysedAt + SETTLE_ROUNDS * rules.settle_time)
    return now + rules.settle_time;
  const lastSeen = Math.max(lastAnalysis, analysedAt ?? 0, readTime(report.last_seen) ?? 0);
  return isBad(report) && now - lastSeen < rules.active_for ? now + rules.refresh_interval : null;
}

const isBad = (report: UrlReportDocument): boolean => isWorse(verdictOf(report.classification), 'known');
const digestOf = (entry: Json): string => digest(stringifyJson(withSortedKeys(pruned(entry, MAX_DEPTH)))).slice(0, 16);
const textOf = (entry: Json, field: string): string =>
  isJsonObject(entry) && typeof entry[field] === 'string' ? entry[field] : '';

/** The service's verdict on what was asked, as opposed to a failure of the service. */
function orRefusal<T>(request: Promise<T>): Promise<T | Failure> {
  return request.catch((error: unknown) => {
    if (error instanceof Failure && [400, 404, 413, 422].includes(error.details.status ?? 0)) return error;
    throw error;
  });
}

/** One poll for reports and files. Each step is saved before the queue is told of it, so a crash only repeats a request. */
export class FollowUp {
  private readonly api: UrlApi;

  constructor(
    private readonly cloud: Cloud,
    private readonly queue: UrlQueue,
    private readonly rules: FollowUpRules,
    private readonly signal: AbortSignal,
  ) {
    this.api = new UrlApi(cloud);
  }

  async *poll(): AsyncGenerator<Step> {
    const { queue, rules, cloud } = this;
    await queue.prepare(rules, await cloud.askTime(this.signal));
    try {
      for (let left; (left = rules.daily_budget - (await queue.spent(this.today()))) > 0;) {
        // Files first: they are for URLs that are known to be bad.
        const bad = await queue.takeFiles(rules, Math.min(left, FILE_REQUESTS_AT_ONCE));
        const urls = bad.length > 0 ? [] : await queue.takeReports(rules, cloud.now(), Math.min(left, URLS_PER_REQUEST));
        if (bad.length + urls.length === 0) break;
        yield* bad.length > 0 ? this.fetchFiles(bad) : this.fetchReports(urls);
      }
    } catch (error) {
      if (!isFailure(error, 'over_budget')) throw error;
    }
    yield this.step([]);
  }

  private async *fetchReports(urls: QueuedUrl[]): AsyncGenerator<Step> {
    const askedAt = new Date();
    const refused: { url: QueuedUrl; reason: string }[] = [];
    // A batch that is refused is halved, until the URL that is to blame stands alone.
    for (const batches = [urls]; batches.length > 0;) {
      const batch = batches.pop() ?? [];
      const answer = await orRefusal(
        this.api.reports(
          batch.map(({ url }) => url),
          this.control(batch.length),
        ),
      );
      if (answer instanceof Failure) {
        if (answer.details.status === 404) throw answer;
        if (batch.length > 1) batches.push(batch.slice(batch.length >> 1), batch.slice(0, batch.length >> 1));
        else refused.push(...batch.map((url) => ({ url, reason: describe(answer) })));
        continue;
      }
      const { pages, outcomes } = this.readReports(batch, answer);
      yield this.step(pages);
      await this.queue.settleReports(outcomes, askedAt, this.cloud.now());
      const answered = new Set(outcomes.map(({ url_digest }) => url_digest));
      refused.push(
        ...batch
          .filter(({ url_digest }) => !answered.has(url_digest))
          .map((url) => ({ url, reason: 'The answer leaves it out' })),
      );
    }
    if (refused.length === 0) return;
    if (refused.length >= SUSPICIOUS_REFUSALS && refused.length === urls.length)
      await this.api.reports([HARMLESS_URL], this.control(1));
    yield this.step(
      refused.map(({ url, reason }) => rejectPage(`No report for this URL: ${reason}`, url.url_digest, Buffer.from(url.url))),
    );
    const outcomes = refused.map(({ url: { url_digest, report_digest } }) => ({
      url_digest,
      report_digest,
      due_at: null,
      wants_files: false,
    }));
    await this.queue.settleReports(outcomes, askedAt, this.cloud.now());
  }

  private readReports(
    batch: QueuedUrl[],
    { request, body, document }: Answer<{ entries: Json[] }>,
  ): { pages: RawPage[]; outcomes: ReportOutcome[] } {
    const outcomes: ReportOutcome[] = [];
    const repeats: number[] = [];
    const urls = document.entries.map((entry, index) => {
      const echo = textOf(entry, 'requested_url');
      const { url_digest } = urlColumns(echo);
      const inPlace = !echo && document.entries.length === batch.length ? batch[index] : undefined;
      const queued = batch.find((candidate) => candidate.url_digest === url_digest) ?? inPlace;
      if (!queued) return echo;
      const report = urlReport.safeParse(entry).data;
      const report_digest = digestOf(entry);
      if (report_digest === queued.report_digest) repeats.push(index);
      const due_at = report ? nextDue(report, queued.analysed_at, this.cloud.now(), this.rules) : null;
      outcomes.push({
        url_digest: queued.url_digest,
        report_digest,
        due_at,
        wants_files: !!report && isBad(report) && report_digest !== queued.report_digest,
      });
      return queued.url;
    });
    return { pages: repeats.length < urls.length ? [rawPage('url_reports', { request, urls, repeats }, body)] : [], outcomes };
  }

  /** One page for each URL. One that has more is taken again. */
  private async *fetchFiles(urls: QueuedUrl[]): AsyncGenerator<Step> {
    const results = await Promise.allSettled(
      urls.map(async (url) => ({ url, ...this.readFiles(url, await this.askForFiles(url)) })),
    );
    const fetched = results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []));
    yield this.step(fetched.flatMap(({ pages }) => pages));
    for (const { url, digests, nextPage } of fetched) await this.queue.settleFiles(url.url_digest, digests, nextPage);
    for (const result of results) if (result.status === 'rejected') throw result.reason;
  }

  private async askForFiles({ url, files_page }: QueuedUrl): Promise<Answer<FilesPage> | Failure> {
    const ask = (page?: string): Promise<Answer<FilesPage> | Failure> =>
      orRefusal(this.api.files({ url, page }, this.control(1)));
    const answer = await ask(files_page ?? undefined);
    // The token may have expired while it waited for the next day's budget.
    return answer instanceof Failure && files_page !== null ? ask() : answer;
  }

  private readFiles(
    queued: QueuedUrl,
    answer: Answer<FilesPage> | Failure,
  ): { pages: RawPage[]; digests: Record<string, string>; nextPage: string | null } {
    const { url, url_digest, files_page } = queued;
    const digests = { ...queued.file_digests };
    if (answer instanceof Failure) {
      return {
        pages: [rejectPage(`No files for this URL: ${describe(answer)}`, `${url_digest}/files`, Buffer.from(url))],
        digests,
        nextPage: null,
      };
    }
    const { request, body, document } = answer;
    const repeats = document.files.flatMap((file, index) => {
      const [name, content] = [digest(textOf(file, 'sha1').toLowerCase()).slice(0, 16), digestOf(file)];
      digests[name] = content;
      return queued.file_digests[name] === content ? [index] : [];
    });
    const pages = repeats.length < document.files.length ? [rawPage('url_files', { request, url, repeats }, body)] : [];
    if (document.next_page === null || document.next_page !== files_page) return { pages, digests, nextPage: document.next_page };
    const stuck = rejectPage(
      'Not all files of this URL: the service gives the same page again',
      `${url_digest}/paging`,
      Buffer.from(url),
    );
    return { pages: [...pages, stuck], digests, nextPage: null };
  }

  /** Each try is paid for before it is made, since one whose answer is lost costs quota all the same. */
  private control(items: number): Pick<HttpRequest, 'signal' | 'meter'> {
    const meter: HttpRequest['meter'] = async () => {
      const day = this.today();
      if (!(await this.queue.spend(day, items, this.rules.daily_budget)))
        throw new Failure('over_budget', "The day's budget is spent");
      return () => this.queue.spend(day, -items, Infinity);
    };
    return { signal: this.signal, meter };
  }

  private today(): string {
    return isoTime(this.cloud.now()).slice(0, 10);
  }

  private step(pages: RawPage[]): Step {
    return { pages, cursor: {}, position: this.cloud.now() };
  }
}
