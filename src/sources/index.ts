import { familyFeed } from './family-feed.js';
import type { SourceType } from './source.js';
import { workerTasks } from './worker-tasks.js';
import { workerTelemetry } from './worker-telemetry.js';

/** Every polling source, by its key under `sources`. */
export const SOURCES: Record<string, SourceType> = {
  family_feed: familyFeed,
  worker_tasks: workerTasks,
  worker_telemetry: workerTelemetry,
};
