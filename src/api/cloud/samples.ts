import { z } from 'zod';
import { Failure } from '../../core/failure.js';
import type { HashType } from '../../core/hashes.js';
import type { Cloud } from './cloud.js';
import { readEnvelope } from '../document.js';
import { JSON_HEADERS } from '../http.js';
import type { HttpResponse } from '../response.js';
import * as wire from '../wire.js';

export const HASHES_PER_REQUEST = 100;

const OUTCOMES = ['deleted', 'invalid', 'unknown', 'forbidden'] as const;

/** `failed` means that the service gave no outcome, so the sample may or may not be deleted. */
export type DeletionOutcome = (typeof OUTCOMES)[number] | 'failed';

const hashes = wire.list(wire.text);
const bulkResult = z
  .object({ deleted_hashes: hashes, invalid_hashes: hashes, unknown_hashes: hashes, forbidden_hashes: hashes })
  .refine((lists) => Object.values(lists).flat().length > 0, 'names no hash');

/** Reads the answer to a bulk deletion, as the outcome of each hash, in lower case. */
export function readBulkDeletion(body: Buffer): Map<string, DeletionOutcome> {
  const lists = readEnvelope({ body }, bulkResult);
  return new Map(OUTCOMES.flatMap((outcome) => lists[`${outcome}_hashes`].map((hash) => [hash.toLowerCase(), outcome] as const)));
}

export interface Deletion extends HttpResponse {
  outcomes: Map<string, DeletionOutcome>;
}

const BASE = '/api/delete/sample/v1';

/** A deletion is retried only after a 429. If a response was lost, a retry would report a deleted sample as unknown. */
export class SamplesApi {
  constructor(private readonly cloud: Cloud) {}

  /** Deletes one sample. `on` postpones the deletion to that Unix second. */
  deleteOne(type: HashType, hash: string, on?: number): Promise<Deletion> {
    const path = `${BASE}/query/${type}/${encodeURIComponent(hash)}`;
    const query = { format: this.cloud.format, delete_on: on };
    return this.cloud.send({ group: 'deletion', method: 'DELETE', path, query, accept: [403, 404], once: true }, (response) => {
      const text = response.body.toString();
      const isError = /^\s*<(!doctype )?html/i.test(text) || (response.status < 300 && /["<]errors?[">]/.test(text));
      if (isError || (response.status === 404 && !/data was not found/i.test(text)))
        throw new Failure('bad_response', 'it is not about the sample');
      const outcome = response.status === 404 ? 'unknown' : response.status === 403 ? 'forbidden' : 'deleted';
      return { ...response, outcomes: new Map([[hash.toLowerCase(), outcome]]) };
    });
  }

  /** Deletes up to 100 samples, whose hashes are of one type. */
  deleteMany(hash_type: HashType, all: string[], on?: number): Promise<Deletion> {
    // The API's documents give application/octet-stream and a number. This is the form that the vendor's SDK sends.
    const body = this.cloud.queryBody({ hash_type, hashes: all, delete_on: on?.toString() });
    const request = {
      group: 'deletion',
      method: 'DELETE',
      path: `${BASE}/bulk_query/json`,
      query: { format: this.cloud.format },
      headers: JSON_HEADERS,
      body,
      once: true,
      cost: all.length,
    } as const;
    return this.cloud.send(request, (response) => ({ ...response, outcomes: readBulkDeletion(response.body) }));
  }
}
