import { optional, text } from './columns.js';
import { defineKind, type EventOf } from './kind.js';

/** A value that could not be read, and that its record was stored without. It needs no operator. */
export const badFields = defineKind({
  name: 'bad_fields',
  columns: {
    source: text,
    stream: text,
    /** The kind and the `event_id` of the record. The id is null for a value that many records share. */
    kind: text,
    record_id: optional(text),
    field: text,
    /** The value as text, cut short if it is long. The raw archive holds it whole. */
    value: text,
    reason: text,
  },
  identity: (row) => [row.source, row.stream, row.kind, row.record_id, row.field, row.value],
  key: (row) => row.record_id ?? `${row.source}/${row.stream}`,
  timeMayVary: true,
});

export type BadField = EventOf<typeof badFields>;
