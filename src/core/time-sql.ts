// `isAhead` and `bounded` of time.ts, in SQL that every engine reads.

export const isAhead = (time: string, seen: string): string => `${time} > ${seen} + INTERVAL '1' HOUR`;
export const bounded = (time: string, seen: string): string => `CASE WHEN ${isAhead(time, seen)} THEN ${seen} ELSE ${time} END`;
