import { randomUUID } from 'node:crypto';
import { Failure } from '../../core/failure.js';
import type { Objects } from './objects.js';

/** Rejects unless the store can write, read and delete an object, and keeps a conditional write from replacing it. */
export async function probeObjects(objects: Objects): Promise<void> {
  const key = `probe/${randomUUID()}`;
  await objects.put(key, Buffer.from('first'));
  try {
    await objects.create(key, Buffer.from('second'));
    if ((await objects.get(key))?.toString() === 'first') return;
    throw new Failure('refused', 'The store ignores If-None-Match, on which the lake relies to hold each event once', {
      remedy: 'Use AWS S3, or a store with conditional writes.',
    });
  } finally {
    await objects.delete(key);
  }
}
