import { account } from './account.js';
import { familyFeed } from './family-feed.js';
import type { SourceType } from './source.js';
import { urlNotifications } from './url-notifications.js';
import { urlReports } from './url-reports.js';
import { usage } from './usage.js';
import { workerTasks } from './worker-tasks.js';
import { workerTelemetry } from './worker-telemetry.js';

/** Every polling source, by its key under `sources`. */
export const SOURCES: Record<string, SourceType> = {
  family_feed: familyFeed,
  url_notifications: urlNotifications,
  url_reports: urlReports,
  usage,
  account,
  worker_tasks: workerTasks,
  worker_telemetry: workerTelemetry,
};
