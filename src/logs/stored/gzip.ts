import { pipeline } from 'node:stream/promises';
import { createGunzip } from 'node:zlib';
import { Failure } from '../../core/failure.js';
import { peek } from './peek.js';

/** Unpacks a log that is gzipped. zlib stops without an error at zeros that follow a member, so what it left is checked. */
export async function* gunzipped(stream: AsyncIterable<Buffer>): AsyncGenerator<Buffer, void> {
  const [head, whole] = await peek(stream, ({ length }) => length >= 2);
  if (head.toString('hex', 0, 2) !== '1f8b') return void (yield* whole);
  let [length, lengthWithoutPadding] = [0, 0];
  async function* measured(): AsyncGenerator<Buffer> {
    for await (const part of whole) {
      const end = part.findLastIndex((byte) => byte !== 0) + 1;
      if (end > 0) lengthWithoutPadding = length + end;
      length += part.length;
      yield part;
    }
  }
  const gunzip = createGunzip({ chunkSize: 262_144 });
  const fed = pipeline(measured, gunzip).then(
    () => true,
    () => false,
  );
  try {
    yield* gunzip.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>;
    if (!(await fed) || gunzip.bytesWritten < lengthWithoutPadding)
      throw new Failure('refused', 'The log goes on after the end of its gzip data');
  } finally {
    gunzip.destroy();
  }
}
