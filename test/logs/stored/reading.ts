import { hash } from 'node:crypto';
import { Readable } from 'node:stream';
import { describe } from '../../../src/core/failure.js';
import { listPlaces } from '../../../src/logs/stored/places.js';
import { logsAt } from '../../../src/logs/stored/unpack.js';

/** A log that does not compress to nothing. */
export const logOf = (lines, seed = '') =>
  Array.from({ length: lines }, (_, line) => `{"line":${line},"md5":"${hash('md5', seed + line)}"}\n`).join('');

export const inPieces = (bytes, size) =>
  Readable.from(Array.from({ length: Math.ceil(bytes.length / size) }, (_, at) => bytes.subarray(at * size, (at + 1) * size)));

export async function drain(bytes) {
  const parts = [];
  const problem = await (async () => {
    for await (const part of bytes) parts.push(part);
  })().catch(describe);
  return { text: Buffer.concat(parts).toString(), problem };
}

/** The text of each log in these paths, and each problem, by name. */
export async function read(paths, { s3, stdin, onBytes = () => undefined } = {}) {
  const [logs, problems] = [{}, new Map()];
  for (const place of await listPlaces(paths, s3, problems)) {
    try {
      for await (const { name, bytes } of logsAt(place, { s3, stdin, onBytes })) {
        const { text, problem } = await drain(bytes);
        if (text || !problem) logs[name] = text;
        if (problem) problems.set(name, problem);
      }
    } catch (error) {
      problems.set(place.name, describe(error));
    }
  }
  return { logs, problems: Object.fromEntries(problems) };
}

export const readPiped = (bytes, size = 65_536) => read(['-'], { stdin: inPieces(bytes, size) });
