import { Bytes } from './bytes.js';

/**
 * Reads the stream until `enough` holds. Returns the bytes that were read, and the whole stream from its start. An error of the
 * stream comes from the latter, after the bytes before it.
 */
export async function peek(
  stream: AsyncIterable<Buffer>,
  enough: (head: Buffer) => boolean,
): Promise<[Buffer, AsyncIterable<Buffer>]> {
  const bytes = new Bytes(stream);
  const head = await bytes.aheadUntil(enough);
  if (head.length === 0) bytes.check();
  async function* whole(): AsyncGenerator<Buffer> {
    try {
      yield* bytes.until();
    } finally {
      await bytes.close();
    }
  }
  return [head, whole()];
}
