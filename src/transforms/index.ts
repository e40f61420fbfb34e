import { parseJson, type JsonObject } from '../core/json.js';
import { allowDecisions } from '../records/allow.js';
import { erasures } from '../records/erasure.js';
import { findings } from '../records/finding.js';
import { gaps } from '../records/gap.js';
import type { Kind } from '../records/kind.js';
import { listings } from '../records/listing.js';
import { resolutions } from '../records/resolution.js';
import { billingEntries, billingStatements } from '../records/usage.js';
import { familyFeed } from './family-feed.js';
import { sampleDeletion } from './sample-deletion.js';
import type { Transform, Transforms } from './transform.js';
import { urlFilesPage, urlNotifications, urlReportPage } from './urls.js';
import { accountListing, accountRemovals, usagePage } from './usage.js';
import { workerReport, workerTaskList } from './worker-report.js';
import { workerTelemetry } from './worker-telemetry.js';

/** The transform for a page that threatweir wrote itself, whose body is one row or a list of rows. */
function rowsOf(kind: Kind): Transform {
  return ({ body }) => [parseJson(body.toString())].flat().map((row) => ({ kind, row: row as JsonObject }));
}

/** Every transform, by the `type` of the pages that it reads. The archive holds these names, so they never change. */
export const TRANSFORMS: Transforms = {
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
  closed_month: rowsOf(billingStatements),
  billing_entry: rowsOf(billingEntries),
  allow: rowsOf(allowDecisions),
  listings: rowsOf(listings),
  findings: rowsOf(findings),
  resolutions: rowsOf(resolutions),
  erasures: rowsOf(erasures),
  // All that is left of such a page is in its `erased`.
  erased: () => [],
  gap: rowsOf(gaps),
  reject: ({ body, context }) => [
    { reason: context.reason as string, payload: body.toString(), identity: context.identity as string },
  ],
};

/** Functions cannot be sent to a thread, so threads have only the built-in transforms. */
export const threadsHave = (transforms: Transforms): boolean => transforms === TRANSFORMS;
