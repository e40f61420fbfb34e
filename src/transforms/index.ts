import { parseJson, type JsonObject } from '../core/json.js';
import { gaps } from '../records/gap.js';
import { familyFeed } from './family-feed.js';
import { sampleDeletion } from './sample-deletion.js';
import type { Transform } from './transform.js';
import { urlFilesPage, urlNotifications, urlReportPage } from './urls.js';
import { accountListing, accountRemovals, closedMonth, usagePage } from './usage.js';
import { workerReport, workerTaskList } from './worker-report.js';
import { workerTelemetry } from './worker-telemetry.js';

/** Every transform, by the `type` of the pages that it reads. The archive holds these names, so they never change. */
export const TRANSFORMS: Record<string, Transform> = {
  family_feed: familyFeed,
  url_notifications: urlNotifications,
  url_reports: urlReportPage,
  url_files: urlFilesPage,
  sample_deletion: sampleDeletion,
  worker_report: workerReport,
  worker_task_list: workerTaskList,
  worker_telemetry: workerTelemetry,
  usage: usagePage,
  account_listing: accountListing,
  account_removals: accountRemovals,
  closed_month: closedMonth,
  gap: ({ body }) => [{ kind: gaps, row: parseJson(body.toString()) as JsonObject }],
  reject: ({ body, context }) => [
    { reason: context.reason as string, payload: body.toString(), identity: context.identity as string },
  ],
};
