// What the console shows to a token without the scope `private`: states and counts, and no text that came from outside.
// A stream may be named after a user, and an error or a dead letter may quote a Worker's report.
import type { DestinationStatus } from '../destinations/progress.js';
import type { SourceHealth } from '../monitoring/source-health.js';
import type { HealthRow } from '../monitoring/status.js';

const WITHHELD = 'The error is shown only to a token with the scope private.';

/** The parts of the health check that speak only of our own backends. */
const BACKEND_PARTS = ['sink', 'tables', 'backend', 'audit'];

export const sources = (all: SourceHealth[]): SourceHealth[] =>
  all.map((source) => ({ ...source, troubles: [], unlisted_streams: 0 }));

export const health = (rows: HealthRow[]): HealthRow[] =>
  rows.map((row) => (BACKEND_PARTS.includes(row.part) ? row : { ...row, name: '', detail: '' }));

export const destinations = (all: DestinationStatus[]): DestinationStatus[] =>
  all.map((one) => ({
    ...one,
    last_error: one.last_error && WITHHELD,
    detail: one.state === 'failing' && one.retrying > 0 ? WITHHELD : one.detail,
  }));

export const problems = ({ count }: { count: number }): { count: number } => ({ count });
