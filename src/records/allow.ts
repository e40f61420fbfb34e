import { optional, text, time } from './columns.js';
import { defineKind, digest, type EventOf } from './kind.js';

/** An operator's decision to add a hash or a URL to the allow-list, or to remove it. */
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
});

export type AllowDecision = EventOf<typeof allowDecisions>;
