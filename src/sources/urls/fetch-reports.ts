import type { Answer } from '../../api/document.js';
import { readFields } from '../../api/fields.js';
import { NEEDED_IN_REPORT, urlReport, type UrlReportDocument } from '../../api/cloud/url-documents.js';
import { describe, Failure } from '../../core/failure.js';
import type { Json } from '../../core/json.js';
import { bounded, isAhead, readTime } from '../../core/time.js';
import { rawPage, rejectPage } from '../../records/page.js';
import { urlColumns } from '../../records/url.js';
import { isBad, verdictOf } from '../../records/verdict.js';
import { compare } from '../changes.js';
import type { Step } from '../source.js';
import { entryDigest, isRefusal, deadLetterKey, RETRY_DELAY, textOf, type UrlPollRules, type UrlPoll } from './url-poll.js';
import type { PublishedVersions, QueuedUrl, ReportOutcome, VersionChange } from './queued-url.js';

/** A report that still lacks the notified analysis is fetched again for up to this many times `settle_time`. */
const SETTLE_ROUNDS = 4;

const isBadReport = (report: UrlReportDocument): boolean => isBad(verdictOf(report.classification));

/**
 * Returns when to fetch a URL's report again, or null for never. A report is fetched again while its analysis may still change,
 * and for as long as the URL is active and malicious or suspicious. `reportedAt` is when this version of it was first fetched.
 */
export function nextDue(
  report: UrlReportDocument,
  notifiedOf: number | null,
  now: number,
  rules: UrlPollRules,
  reportedAt: number,
): number | null {
  const analysedAt = notifiedOf && bounded(notifiedOf, now);
  // A time in the future is ignored. It would be in the future at every refresh, and so keep the URL refreshed for decades.
  const timeOf = (given: unknown): number => {
    const time = readTime(given) ?? 0;
    return isAhead(time, now) ? 0 : time;
  };
  const { analysis_history, last_analysis } = report.analysis;
  const lastAnalysis = [...analysis_history, last_analysis].reduce(
    (latest, run) => Math.max(latest, timeOf(run?.analysis_time)),
    0,
  );
  if (analysedAt !== null && now < analysedAt + rules.settle_time) return analysedAt + rules.settle_time;
  if (analysedAt !== null && lastAnalysis < analysedAt && now < analysedAt + SETTLE_ROUNDS * rules.settle_time)
    return now + rules.settle_time;
  // These are the times that a URL's sightings go by, so that a URL is refreshed for as long as it is active.
  const detected = Math.max(0, ...report.third_party_reputations.sources.map(({ detect_time }) => timeOf(detect_time)));
  const firstSeen = Math.max(timeOf(report.first_seen), timeOf(report.analysis.first_analysis));
  const seen = Math.max(lastAnalysis, timeOf(report.last_seen)) || Math.max(detected, firstSeen) || reportedAt;
  const lastSeen = Math.max(seen, analysedAt ?? 0);
  return isBadReport(report) && now - lastSeen < rules.active_for ? now + rules.refresh_interval : null;
}

function unchangedOutcome({ url_digest, analysed_at, report_versions }: QueuedUrl, due_at: number | null): ReportOutcome {
  return { url_digest, analysed_at, from: report_versions, to: report_versions, due_at, wants_files: false };
}

/** Saves the reports in an answer, and returns the URLs that it leaves out. */
async function* saveReports(
  urlPoll: UrlPoll,
  batch: QueuedUrl[],
  answer: Answer<{ entries: Json[] }>,
  askedAt: Date,
): AsyncGenerator<Step, QueuedUrl[]> {
  const { cloud, queue, rules } = urlPoll;
  const { entries } = answer.document;
  const outcomes = new Map<string, ReportOutcome>();
  const versionChanges = new Map<string, VersionChange>();
  const published = new Map<string, PublishedVersions>();
  const repeats: number[] = [];
  const reported_at: (string | null)[] = entries.map(() => null);
  const urls = entries.map((entry, index) => {
    const requestedUrl = textOf(entry, 'requested_url');
    const { url_digest } = urlColumns(requestedUrl);
    const byPosition = !requestedUrl && entries.length === batch.length ? batch[index] : undefined;
    const queued = batch.find((candidate) => candidate.url_digest === url_digest) ?? byPosition;
    if (!queued) return requestedUrl;
    const report = readFields(urlReport, entry, { needed: NEEDED_IN_REPORT }).data;
    const { changed, before, after } = compare(queued.report_versions, new Map([['report', entryDigest(entry)]]), Date.now());
    const at = changed[0]?.[1];
    const wants_files = !!at && !!report && isBadReport(report);
    if (at) {
      reported_at[index] = at;
      published.set(queued.url_digest, { url: queued.url, versions: after, wants_files });
      versionChanges.set(queued.url_digest, { url_digest: queued.url_digest, from: queued.report_versions, to: before });
    } else {
      repeats.push(index);
    }
    const due_at = report ? nextDue(report, queued.analysed_at, cloud.now(), rules, readTime(after[0]?.at) ?? 0) : null;
    outcomes.set(queued.url_digest, { ...unchangedOutcome(queued, due_at), from: before, to: after, wants_files });
    return queued.url;
  });
  if (repeats.length < urls.length) {
    await queue.savePendingVersions('report', [...versionChanges.values()]);
    const context = { request: answer.request, urls, repeats, reported_at, published: [...published.values()] };
    yield urlPoll.step([rawPage('url_reports', context, answer)]);
  }
  await queue.saveReportOutcomes([...outcomes.values()], askedAt, cloud.now());
  return batch.filter(({ url_digest }) => !outcomes.has(url_digest));
}

/**
 * Fetches the reports of `urls`. A batch that fails is split in half repeatedly, to isolate the URL that causes the failure. The
 * outcomes are written to the queue only after the runner has saved the step.
 */
export async function* fetchReports(urlPoll: UrlPoll, urls: QueuedUrl[]): AsyncGenerator<Step> {
  const { api, cloud, queue, rules } = urlPoll;
  const askedAt = new Date();
  const refused: { url: QueuedUrl; reason: string }[] = [];
  const postponed: QueuedUrl[] = [];
  // Once the whole batch has used its retries, its halves are not retried, because each attempt might cost quota.
  let retries: number | undefined;
  for (const batches = [urls]; batches.length > 0;) {
    const batch = batches.pop() ?? [];
    const asked = batch.map(({ url }) => url);
    const answer = await urlPoll.attempt(api.reports(asked, { ...urlPoll.chargeBudget(batch.length), retries }));
    if (!(answer instanceof Failure)) {
      const omitted = yield* saveReports(urlPoll, batch, answer, askedAt);
      refused.push(...omitted.map((url) => ({ url, reason: 'The answer leaves it out' })));
      continue;
    }
    if (!isRefusal(answer) && retries === undefined) {
      await urlPoll.requireWorkingService();
      retries = 0;
    }
    if (batch.length > 1) {
      batches.push(batch.slice(batch.length >> 1), batch.slice(0, batch.length >> 1));
    } else if (isRefusal(answer)) {
      refused.push(...batch.map((url) => ({ url, reason: describe(answer) })));
    } else {
      postponed.push(...batch);
      urlPoll.deferredErrors.push(answer);
    }
  }

  if (refused.length === urls.length) await urlPoll.requireWorkingService();
  if (refused.length > 0)
    yield urlPoll.step(
      refused.map(({ url, reason }) => rejectPage(`No report for this URL: ${reason}`, deadLetterKey(url), Buffer.from(url.url))),
    );
  const now = cloud.now();
  // A refused URL that had a report before may get one again, so it is still refreshed while it is active.
  const refresh = ({ report_versions, analysed_at }: QueuedUrl): number | null =>
    report_versions.length > 0 && now - (analysed_at ?? 0) < rules.active_for ? now + rules.refresh_interval : null;
  const outcomes = [
    ...refused.map(({ url }) => unchangedOutcome(url, refresh(url))),
    ...postponed.map((url) => unchangedOutcome(url, now + RETRY_DELAY)),
  ];
  if (outcomes.length > 0) await queue.saveReportOutcomes(outcomes, askedAt, now);
}
