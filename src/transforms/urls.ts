import { z } from 'zod';
import { readEnvelope } from '../api/document.js';
import * as documents from '../api/cloud/url-documents.js';
import type { Json } from '../core/json.js';
import { normaliseUrl } from '../core/url.js';
import { draft } from '../records/kind.js';
import type { RawPage } from '../records/page.js';
import { urlAnalyses, urlColumns, urlFiles, urlReports } from '../records/url.js';
import { verdictOf } from '../records/verdict.js';
import { entryReader } from './entries.js';
import type { Outcome } from './transform.js';

const readNotifications = entryReader('notification', documents.notification);
const readReports = entryReader('URL report', documents.urlReport, documents.NEEDED_IN_REPORT);
const readFiles = entryReader('downloaded file', documents.downloadedFile);

export function urlNotifications(page: RawPage): Outcome[] {
  return readNotifications(page, readEnvelope(page, documents.notificationPage).urls, ({ url, final_url, ...fields }, extra) =>
    draft(urlAnalyses, { ...urlColumns(url), final_url: final_url && normaliseUrl(final_url).url, ...fields, extra }),
  );
}

interface Run {
  analysis_id: string | null;
  analysis_time: string | null;
}

/** Merges the last run into the history, and sorts it oldest first. The service gives the history in either order. */
function sortedHistory({ analysis_history, last_analysis }: { analysis_history: Run[]; last_analysis: Run | null }): Run[] {
  const keyOf = (run: Run): string => `${run.analysis_time ?? ''} ${run.analysis_id ?? ''}`;
  const runs = new Map([...analysis_history, ...(last_analysis ? [last_analysis] : [])].map((run) => [keyOf(run), run]));
  return [...runs.values()].sort((a, b) => (keyOf(a) < keyOf(b) ? -1 : 1));
}

const reportedTimes = z.array(z.string().nullable()).default([]);

/** Gives the time at which an entry's version was first seen, by the entry's index. Default: the page's `observed_at`. */
function reportedAtOf({ context, observed_at }: RawPage): (index: number) => string {
  const times = reportedTimes.parse(context.reported_at);
  return (index) => times[index] ?? observed_at;
}

export function urlReportPage(page: RawPage): Outcome[] {
  // The URL that was requested for each entry.
  const requestedUrls = z.array(z.string()).parse(page.context.urls);
  const reportedAt = reportedAtOf(page);
  return readReports(page, readEnvelope(page, documents.bulkReports).entries, (report, extra, index) => {
    const { requested_url, sha1, base64, analysis, dynamic_analysis, third_party_reputations, ...fields } = report;
    const analyses = sortedHistory(analysis);
    return draft(urlReports, {
      ...urlColumns(requestedUrls[index] ?? requested_url ?? ''),
      ...fields,
      reported_at: reportedAt(index),
      verdict: verdictOf(fields.classification),
      url_sha1: sha1,
      first_analysis: analysis.first_analysis,
      last_analysis: analyses.at(-1)?.analysis_time ?? null,
      analysis_count: analysis.analysis_count,
      analyses: analyses as unknown as Json,
      file_statistics: analysis.statistics,
      sandbox_results: sortedHistory(dynamic_analysis) as unknown as Json,
      reputations: third_party_reputations.sources as Json,
      reputation_statistics: third_party_reputations.statistics,
      extra,
    });
  });
}

export function urlFilesPage(page: RawPage): Outcome[] {
  const subject = urlColumns(z.string().parse(page.context.url));
  const reportedAt = reportedAtOf(page);
  return readFiles(page, readEnvelope(page, documents.filesPage).files, (file, extra, index) =>
    draft(urlFiles, { ...subject, reported_at: reportedAt(index), ...file, verdict: verdictOf(file.classification), extra }),
  );
}
