// Conditional requests. A tag holds a digest of all that decides an answer but the time, and the time from which it no longer holds.
// So any replica can tell that an answer is unchanged without making it.
import type { FastifyReply } from 'fastify';
import { VERSION } from '../core/package.js';
import { digest } from '../records/kind.js';
import { PEER_HEADER } from '../records/relay.js';

export const tagOf = (inputs: unknown[]): string => digest(JSON.stringify([VERSION, ...inputs]));

/** The tag is weak, since answers with the same content may differ in a time or a serial. */
export function setTag(reply: FastifyReply, tag: string, untilMs = Infinity): void {
  const etag = `W/"${tag}${untilMs < Infinity ? `-${untilMs}` : ''}"`;
  void reply.headers({ etag, 'cache-control': 'private, no-cache', vary: `authorization, ${PEER_HEADER}` });
}

/** Answers 304 if the request has this tag, and its time has not passed. */
export function answeredUnchanged(reply: FastifyReply, tag: string): boolean {
  const given = reply.request.headers['if-none-match']?.trim() ?? '';
  const ends = Array.from(given.matchAll(new RegExp(`"${tag}(?:-(\\d{1,16}))?"`, 'g')), ([, end]) => Number(end ?? Infinity));
  const untilMs = ends.find((end) => end > Date.now());
  if (untilMs === undefined) return false;
  setTag(reply, tag, untilMs);
  void reply.code(304).send();
  return true;
}
