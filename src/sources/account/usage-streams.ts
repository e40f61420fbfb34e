// The streams of the usage source, and their cursors. Billing reads them too, to know whether a month is complete.
import { z } from 'zod';
import { versions } from '../changes.js';

export const USAGE_SOURCE = 'usage';

export const rosterStream = (account: string): string => `${account}/users`;

/** The stream of a user's figures, or with null of the company's. */
export const figuresStream = (account: string, username: string | null): string =>
  username === null ? `${account}/company` : `${account}/user/${username}`;

/** Whose figures are read, and from which day. A user who comes later is read from that day too. */
export const rosterCursor = z.object({ first: z.string(), users: z.array(z.string()) });

export const figuresCursor = z.object({
  first: z.string(),
  /** The days before this one are not read again. */
  next: z.string(),
  /** The days whose latest report was invalid. They are read again however old they get. */
  refused: z.array(z.string()),
  versions,
});

/** The account has never been allowed to read the stream. */
export const forbiddenCursor = z.object({ forbidden: z.literal(true) });
