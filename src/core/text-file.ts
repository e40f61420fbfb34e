import { closeSync, openSync, readSync } from 'node:fs';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { describe, errorCode, Failure } from './failure.js';

function readAtMost(path: string, bytes: number): Buffer {
  const file = openSync(path, 'r');
  try {
    const buffer = Buffer.alloc(bytes);
    let size = 0;
    for (let read = 1; read > 0 && size < bytes; size += read) read = readSync(file, buffer, size, bytes - size, null);
    return buffer.subarray(0, size);
  } finally {
    closeSync(file);
  }
}

/**
 * Reads a file that a person wrote: UTF-8, or UTF-16 with a byte-order mark, with any line endings. With `lenient`, other
 * bytes become U+FFFD.
 */
export function readTextFile(path: string, maxBytes: number, remedyIfMissing: string, lenient = false): string {
  let bytes: Buffer;
  try {
    bytes = readAtMost(path, maxBytes + 1);
  } catch (error) {
    if (errorCode(error) === 'ENOENT')
      throw new Failure('usage', `There is no file ${path}`, { remedy: remedyIfMissing, cause: error });
    throw new Failure('usage', `${path} cannot be read: ${describe(error)}`, { cause: error });
  }
  return textOf(path, bytes, maxBytes, lenient);
}

export async function readTextStream(
  name: string,
  stream: AsyncIterable<Buffer>,
  maxBytes: number,
  lenient = false,
): Promise<string> {
  const parts: Buffer[] = [];
  let size = 0;
  for await (const part of stream) {
    parts.push(part);
    if ((size += part.length) > maxBytes) break;
  }
  return textOf(name, Buffer.concat(parts), maxBytes, lenient);
}

function textOf(path: string, bytes: Buffer, maxBytes: number, lenient: boolean): string {
  if (bytes.length > maxBytes) throw new Failure('usage', `${path} is larger than the limit of ${maxBytes / 1e6} MB`);
  const text = legacyHookDecode(bytes);
  // U+FFFD stands for bytes that could not be decoded.
  if ((lenient ? /\0/ : /[\0\ufffd]/).test(text))
    throw new Failure('usage', `${path} is not UTF-8 text`, { remedy: 'Save it as UTF-8.' });
  return text.replace(/\r\n?/g, '\n');
}
