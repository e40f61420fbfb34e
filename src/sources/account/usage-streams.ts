// The streams of the usage source, and their cursors. Billing reads them too, to know whether a month is complete.
import { z } from 'zod';
import { versions } from '../changes.js';

export const USAGE_SOURCE = 'usage';

export const userListStream = (account: string): string => `${account}/users`;

/** The name of the stream of a user's figures. A null `username` means the company. */
export const figuresStream = (account: string, username: string | null): string =>
  username === null ? `${account}/company` : `${account}/user/${username}`;

/** The users whose figures are read, and the first day to read. A user who is added later is read from that day too. */
export const userListCursor = z.object({ first: z.string(), users: z.array(z.string()) });

export const figuresCursor = z.object({
  first: z.string(),
  /** Every poll reads from this day on. */
  next: z.string(),
  /** The day of the last poll that was completed. The first poll of a day reads further back than the others. */
  swept: z.string().optional(),
  /** The days whose latest report was invalid. They are read again however old they get. */
  refused: z.array(z.string()),
  versions,
});

/** The cursor of a stream that the account has never been allowed to read. */
export const forbiddenCursor = z.object({ forbidden: z.literal(true) });
