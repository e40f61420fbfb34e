import { optional, text, time } from './columns.js';
import { defineKind, type EventOf } from './kind.js';

/** The outcome of a request to the cloud to delete a sample. */
export const sampleDeletions = defineKind({
  name: 'sample_deletions',
  columns: {
    account: text,
    requested_by: text,
    requested_at: time,
    /** The sample's hash. An invalid one is stored as it was given. */
    hash: text,
    hash_type: optional(text),
    delete_on: optional(time),
    outcome: text,
    detail: optional(text),
  },
  identity: (row) => [row.account, row.hash, row.requested_at],
  identityTime: 'requested_at',
  key: (row) => row.hash,
});

export type SampleDeletion = EventOf<typeof sampleDeletions>;
