// Times in SQL.

/** These two are `isAhead` and `bounded` of time.ts, for every engine. */
export const isAhead = (time: string, seen: string): string => `${time} > ${seen} + INTERVAL '1' HOUR`;
export const bounded = (time: string, seen: string): string => `CASE WHEN ${isAhead(time, seen)} THEN ${seen} ELSE ${time} END`;

/** For Postgres, a time in Unix milliseconds. A number is quicker to read than a time is. */
export const epochMs = (time: string): string => `round(date_part('epoch', ${time}) * 1000)`;
