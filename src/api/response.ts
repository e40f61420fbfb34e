import type { Dispatcher } from 'undici';
import { errorCode, Failure } from '../core/failure.js';
import { gunzip } from '../core/gzip.js';

export interface HttpResponse {
  /** The method and path of the request. */
  request: string;
  status: number;
  headers: Dispatcher.ResponseData['headers'];
  /** The whole body, decompressed. */
  body: Buffer;
  /** The service's clock when the request was sent, or a little before. */
  serviceTime: number;
}

/** Reads a body into memory. Throws `tooLarge()` as soon as the body exceeds `maxBytes`, before or after decompression. */
export async function readBody(
  { body, headers }: Dispatcher.ResponseData,
  maxBytes: number,
  tooLarge: () => Failure,
): Promise<Buffer> {
  const parts: Buffer[] = [];
  let size = 0;
  for await (const part of body as AsyncIterable<Buffer>) {
    size += part.length;
    if (size > maxBytes) throw tooLarge();
    parts.push(part);
  }
  const sent = Buffer.concat(parts);
  if (size === 0 || !/gzip/i.test(String(headers['content-encoding']))) return sent;
  return gunzip(sent, maxBytes).catch((error: unknown) => {
    throw errorCode(error) === 'ERR_BUFFER_TOO_LARGE'
      ? tooLarge()
      : new Failure('bad_response', 'A gzip response is damaged or cut short', { cause: error });
  });
}
