import { account } from './account/account.js';
import { usage } from './account/usage.js';
import { familyFeed } from './family-feed/family-feed.js';
import { feeds } from './feeds/feeds.js';
import type { SourceType } from './source.js';
import { urlNotifications } from './urls/notifications.js';
import { urlReports } from './urls/reports.js';
import { workerCallback } from './workers/callback.js';
import { workerTasks } from './workers/tasks.js';
import { workerTelemetry } from './workers/telemetry.js';

/** Every source type, by its key in the config. */
export const SOURCES: Record<string, SourceType> = {
  family_feed: familyFeed,
  url_notifications: urlNotifications,
  url_reports: urlReports,
  usage,
  account,
  worker_tasks: workerTasks,
  worker_telemetry: workerTelemetry,
  worker_callback: workerCallback,
  feeds,
};
