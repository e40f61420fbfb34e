// The package's exports: the typed clients, and the types of the records in the topics.
export { Cloud, type Answer } from './api/cloud.js';
export { FamilyFeedApi, feedEntry, type FeedEntry, type FeedPage } from './api/family-feed.js';
export type { Surroundings } from './api/http.js';
export { cloudOptions, type CloudOptions } from './api/options.js';
export { Failure, type FailureCode } from './core/failure.js';
export type { DeadLetter } from './records/dead-letter.js';
export type { Detection } from './records/detection.js';
export type { Gap } from './records/gap.js';
export type { Envelope } from './records/kind.js';
