import { Readable } from 'node:stream';
import { TLSSocket } from 'node:tls';
import type { FastifyReply } from 'fastify';
import type { Log } from '../core/log.js';

/**
 * Sends `parts` as fast as the client reads them. If they fail midway, or the client reads nothing for `stallMs`, the connection
 * is reset. Merely closing it would look like the end of the answer to a client or proxy that speaks HTTP/1.0.
 */
export function sendStream(
  reply: FastifyReply,
  parts: AsyncIterable<string> | Buffer[],
  stallMs: number,
  log: Log,
): FastifyReply {
  const response = reply.raw;
  function cut(why: string, error?: unknown): void {
    if (!response.socket || response.socket.destroyed) return;
    log.warn({ error }, `An export ${why}, and its connection was cut`);
    // A TLS socket cannot be reset. Destroying it leaves out TLS's own closing message, which says the same.
    if (response.socket instanceof TLSSocket) response.socket.destroy();
    else response.socket.resetAndDestroy();
  }
  // With nothing waiting to be sent, the silence is the server's own.
  response.setTimeout(stallMs, () => response.writableLength > 0 && cut('was no longer being read'));
  const stream = Readable.from(parts, { objectMode: false });
  return reply.send(stream.on('error', (error) => response.headersSent && cut('failed midway', error)));
}
