import { optional, text, time } from './columns.js';
import { defineKind, type Envelope, type EventOf } from './kind.js';

/** A range of a stream in which records may be missing. `from_time` or `to_time` is null if it is not known. */
export const gaps = defineKind({
  name: 'gaps',
  columns: {
    source: text,
    stream: text,
    reason: text,
    from_time: optional(time),
    to_time: optional(time),
    /** What is missing, if the time range does not identify it. */
    subject: optional(text),
    detail: text,
  },
  identity: (row) => [row.source, row.stream, row.reason, row.from_time, row.to_time, row.subject],
  key: (row) => `${row.source}/${row.stream}`,
  timeMayVary: true,
  datedBy: 'from_time',
});

export type Gap = EventOf<typeof gaps>;
export type GapRow = Omit<Gap, keyof Envelope>;

/** The parts of the pipeline that record gaps or dead letters under a name of their own, as the sources do. */
export const OWN_SOURCES = ['audit', 'destinations', 'enrich', 'findings', 'listings', 'topics'];
