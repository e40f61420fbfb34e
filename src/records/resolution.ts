import { optional, text } from './columns.js';
import { defineKind, type EventOf } from './kind.js';

/** A record that a gap or a dead letter has been dealt with, or that a finding repeats another. Only the first resolution of each problem is kept. */
export const resolutions = defineKind({
  name: 'resolutions',
  columns: { problem: text, problem_id: text, resolution: text, author: text, note: optional(text) },
  identity: (row) => [row.problem, row.problem_id],
  key: (row) => row.problem_id,
  timeMayVary: true,
});

export type Resolution = EventOf<typeof resolutions>;
