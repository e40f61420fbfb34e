// What the readers of TAXII and MISP share: they fetch JSON documents beside the feed's address.
import { posix } from 'node:path';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import type { HttpResponse } from '../../api/response.js';
import { describe, Failure } from '../../core/failure.js';
import type { Json } from '../../core/json.js';

/** The `path` of a request for `target`, which is a path from the root of the host. The feed's `url` need not be above it. */
export function pathTo(url: URL, target: string): string {
  const relative = posix.relative(url.pathname, target);
  return (relative && `/${relative}`) + (target.endsWith('/') ? '/' : '');
}

/** The JSON document that a feed has answered with. */
export function documentOf({ body }: HttpResponse): Json {
  try {
    return JSON.parse(legacyHookDecode(body)) as Json;
  } catch (error) {
    throw new Failure('bad_response', `not JSON: ${describe(error)}`);
  }
}
