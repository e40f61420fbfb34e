/** Reads the stream until `enough` holds. Returns the bytes that were read, and the whole stream from its start. */
export async function peek(
  stream: AsyncIterable<Buffer>,
  enough: (head: Buffer) => boolean,
): Promise<[Buffer, AsyncIterable<Buffer>]> {
  const parts = stream[Symbol.asyncIterator]();
  let head: Buffer = Buffer.alloc(0);
  for (let part; !enough(head) && !(part = await parts.next()).done;)
    head = head.length > 0 ? Buffer.concat([head, part.value]) : part.value;
  async function* whole(): AsyncGenerator<Buffer> {
    try {
      yield head;
      yield* { [Symbol.asyncIterator]: () => parts };
    } finally {
      await parts.return?.();
    }
  }
  return [head, whole()];
}
