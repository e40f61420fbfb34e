import { optional, text, time } from './columns.js';
import { defineKind, digest, type EventOf } from './kind.js';

/** An operator's decision to add a hash, URL, domain or network to the allow-list, or to remove it. */
export const allowDecisions = defineKind({
  name: 'allow_decisions',
  columns: {
    action: text,
    type: text,
    value: text,
    author: text,
    reason: optional(text),
    decided_at: time,
    expires_at: optional(time),
  },
  identity: (row) => [row.value, row.decided_at, row.action],
  identityTime: 'decided_at',
  key: (row) => digest(row.value),
  // A decision goes before any backlog, and comes up again when it expires.
  affects: {
    subjects: (
      events,
    ) => `SELECT CASE WHEN type IN ('url', 'domain', 'ip') THEN type ELSE 'file' END AS type, value AS subject, due_at
      FROM ${events}, unnest(ARRAY['-infinity', expires_at]) AS due_at WHERE due_at IS NOT NULL`,
    isDecision: true,
  },
});

export type AllowDecision = EventOf<typeof allowDecisions>;
