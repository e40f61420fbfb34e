import { z } from 'zod';
import { enveloped, readQuery, HttpError, route, type Call, type Reply, type Route } from './protocol.js';

const DIGITS = { md5: 32, sha1: 40, sha256: 64 };
const hashType = z.enum(['md5', 'sha1', 'sha256']);

// The API's documents give the first of each pair, and the vendor's SDK sends the second.
const CONTENT_TYPES = ['application/octet-stream', 'application/json'];
const seconds = z.union([z.int(), z.string().regex(/^\d+$/).transform(Number)]);

const bulkQuery = z.object({ hash_type: hashType, hashes: z.array(z.string()).max(100), delete_on: seconds.optional() });

/** Sample deletion. A hash that begins with 0 is unknown, one that begins with f is someone else's, and the rest are the caller's. */
export class Samples {
  /** The deleted hashes. One whose deletion is scheduled maps to its time. */
  readonly deleted = new Map<string, number | undefined>();

  readonly routes: Route[] = [
    route('DELETE', '/api/delete/sample/v1/query/(\\w+)/(\\w+)', (call) => this.single(call)),
    route('DELETE', '/api/delete/sample/v1/bulk_query/json', (call) => this.bulk(call)),
  ];

  constructor(private readonly envelope: string) {}

  private remove(type: keyof typeof DIGITS, hash: string, on?: number): 'deleted' | 'invalid' | 'unknown' | 'forbidden' {
    if (hash.length !== DIGITS[type] || /[^0-9a-f]/.test(hash)) return 'invalid';
    if (hash.startsWith('f')) return 'forbidden';
    if (hash.startsWith('0') || (this.deleted.has(hash) && this.deleted.get(hash) === undefined)) return 'unknown';
    this.deleted.set(hash, on);
    return 'deleted';
  }

  private single({ parts: [type, hash = ''], query }: Call): Reply {
    const outcome = this.remove(hashType.parse(type), hash, Number(query.get('delete_on')) || undefined);
    if (outcome === 'unknown') throw new HttpError(404, 'requested data was not found');
    if (outcome !== 'deleted') throw new HttpError(outcome === 'invalid' ? 400 : 403, outcome);
    return { body: '' };
  }

  private bulk(call: Call): Reply {
    if (!CONTENT_TYPES.includes(call.headers['content-type']?.split(';')[0] ?? ''))
      throw new HttpError(400, `the content type must be ${CONTENT_TYPES.join(' or ')}`);
    const { hash_type, hashes, delete_on } = readQuery(call, this.envelope, bulkQuery);
    const lists: Record<string, string[]> = {};
    for (const hash of hashes) (lists[`${this.remove(hash_type, hash, delete_on)}_hashes`] ??= []).push(hash);
    return enveloped(this.envelope, lists, call.query.get('format') ?? 'json');
  }
}
