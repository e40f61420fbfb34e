import type { Answer } from '../../api/document.js';
import { urlReport, type UrlReportDocument } from '../../api/cloud/url-documents.js';
import { describe, Failure } from '../../core/failure.js';
import type { Json } from '../../core/json.js';
import { readTime } from '../../core/time.js';
import { rawPage, rejectPage } from '../../records/page.js';
import { urlColumns } from '../../records/url.js';
import { isBad, verdictOf } from '../../records/verdict.js';
import { compare } from '../changes.js';
import type { Step } from '../source.js';
import { entryDigest, isRefusal, deadLetterKey, POSTPONEMENT, textOf, type FollowUpRules, type FollowUp } from './follow-up.js';
import type { QueuedUrl, ReportOutcome, VersionChange } from './queued-url.js';

/** A report that still lacks the notified analysis is asked for again for this many times `settle_time`. */
const SETTLE_ROUNDS = 4;

const isBadReport = (report: UrlReportDocument): boolean => isBad(verdictOf(report.classification));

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
  return isBadReport(report) && now - lastSeen < rules.active_for ? now + rules.refresh_interval : null;
}

function unanswered({ url_digest, analysed_at, report_versions }: QueuedUrl, due_at: number | null): ReportOutcome {
  return { url_digest, analysed_at, from: report_versions, to: report_versions, due_at, wants_files: false };
}

/** Saves the reports in an answer, and returns the URLs that it leaves out. */
async function* saveReports(
  followUp: FollowUp,
  batch: QueuedUrl[],
  answer: Answer<{ entries: Json[] }>,
  askedAt: Date,
): AsyncGenerator<Step, QueuedUrl[]> {
  const { cloud, queue, rules } = followUp;
  const { entries } = answer.document;
  const outcomes = new Map<string, ReportOutcome>();
  const news = new Map<string, VersionChange>();
  const repeats: number[] = [];
  const reported_at: (string | null)[] = entries.map(() => null);
  const urls = entries.map((entry, index) => {
    const echo = textOf(entry, 'requested_url');
    const { url_digest } = urlColumns(echo);
    const inPlace = !echo && entries.length === batch.length ? batch[index] : undefined;
    const queued = batch.find((candidate) => candidate.url_digest === url_digest) ?? inPlace;
    if (!queued) return echo;
    const report = urlReport.safeParse(entry).data;
    const { changed, before, after } = compare(queued.report_versions, new Map([['report', entryDigest(entry)]]), Date.now());
    const at = changed[0]?.[1];
    if (at) {
      reported_at[index] = at;
      news.set(queued.url_digest, { url_digest: queued.url_digest, from: queued.report_versions, to: before });
    } else {
      repeats.push(index);
    }
    const due_at = report ? nextDue(report, queued.analysed_at, cloud.now(), rules) : null;
    outcomes.set(queued.url_digest, {
      ...unanswered(queued, due_at),
      from: before,
      to: after,
      wants_files: !!at && !!report && isBadReport(report),
    });
    return queued.url;
  });
  if (repeats.length < urls.length) {
    await queue.announce('report', [...news.values()]);
    yield followUp.step([rawPage('url_reports', { request: answer.request, urls, repeats, reported_at }, answer.body)]);
  }
  await queue.settleReports([...outcomes.values()], askedAt, cloud.now());
  return batch.filter(({ url_digest }) => !outcomes.has(url_digest));
}

/** A batch that fails is halved, until the URL that is to blame stands alone. The queue learns of a step once it is saved. */
export async function* fetchReports(followUp: FollowUp, urls: QueuedUrl[]): AsyncGenerator<Step> {
  const { api, cloud, queue, rules } = followUp;
  const askedAt = new Date();
  const refused: { url: QueuedUrl; reason: string }[] = [];
  const postponed: QueuedUrl[] = [];
  // Once the whole batch has had its retries, its parts get none: each might cost quota.
  let retries: number | undefined;
  for (const batches = [urls]; batches.length > 0;) {
    const batch = batches.pop() ?? [];
    const answer = await followUp.attempt(
      api.reports(
        batch.map(({ url }) => url),
        { ...followUp.chargeBudget(batch.length), retries },
      ),
    );
    if (!(answer instanceof Failure)) {
      refused.push(
        ...(yield* saveReports(followUp, batch, answer, askedAt)).map((url) => ({ url, reason: 'The answer leaves it out' })),
      );
      continue;
    }
    if (!isRefusal(answer) && retries === undefined) {
      await followUp.requireWorkingService();
      retries = 0;
    }
    if (batch.length > 1) {
      batches.push(batch.slice(batch.length >> 1), batch.slice(0, batch.length >> 1));
    } else if (isRefusal(answer)) {
      refused.push(...batch.map((url) => ({ url, reason: describe(answer) })));
    } else {
      postponed.push(...batch);
      followUp.deferredErrors.push(answer);
    }
  }

  if (refused.length === urls.length) await followUp.requireWorkingService();
  if (refused.length > 0)
    yield followUp.step(
      refused.map(({ url, reason }) => rejectPage(`No report for this URL: ${reason}`, deadLetterKey(url), Buffer.from(url.url))),
    );
  const now = cloud.now();
  // One that has had a report may have one again.
  const refresh = ({ report_versions, analysed_at }: QueuedUrl): number | null =>
    report_versions.length > 0 && now - (analysed_at ?? 0) < rules.active_for ? now + rules.refresh_interval : null;
  const outcomes = [
    ...refused.map(({ url }) => unanswered(url, refresh(url))),
    ...postponed.map((url) => unanswered(url, now + POSTPONEMENT)),
  ];
  if (outcomes.length > 0) await queue.settleReports(outcomes, askedAt, now);
}
