import { hash, timingSafeEqual } from 'node:crypto';
import type { FastifyReply, FastifyRequest } from 'fastify';
import type { Config } from '../config/index.js';
import { SCOPES, type Scope } from '../config/server.js';
import { Failure } from '../core/failure.js';
import type { StoreState } from '../intel/store/writer.js';
import { ownToken } from './own-token.js';

declare module 'fastify' {
  interface FastifyContextConfig {
    /** Who may call the route. Of a list of scopes, any will do. Default: a token with the scope `ops`. */
    access?: Scope | Scope[] | 'anyone' | 'callback';
    /** Set if all that the route serves is private, so that it needs the scope `private` too. */
    isPrivate?: boolean;
    /** Set if the route serves no stored events, so that it answers even while the database is behind the archive. */
    worksWhileBehind?: boolean;
  }
  interface FastifyRequest {
    /** The scopes of the request's token. */
    scopes?: Scope[];
    /** Whether the request's token has the scope `private`. */
    seesPrivate?: boolean;
  }
}

/** Compares two tokens in constant time. Hashing them first hides their lengths too. */
function sameToken(given: string, wanted: string): boolean {
  return timingSafeEqual(hash('sha256', given, 'buffer'), hash('sha256', wanted, 'buffer'));
}

function tokenOf({ headers }: FastifyRequest): string {
  const [, scheme = '', value = ''] = /^(\w+) +(.*)$/.exec(headers.authorization ?? '') ?? [];
  if (scheme.toLowerCase() === 'basic')
    return Buffer.from(value, 'base64')
      .toString()
      .replace(/^[^:]*:/, '');
  return ['bearer', 'token'].includes(scheme.toLowerCase()) ? value : '';
}

function unauthorised(reply: FastifyReply, error: string): FastifyReply {
  return reply.code(401).header('www-authenticate', 'Basic realm="threatweir"').send({ error });
}

/** The refusal of a request for private data whose token lacks the scope. `remedy` names another way out. */
export const lacksPrivate = (remedy?: string): Failure =>
  new Failure('usage', 'This token lacks the scope private', { status: 403, remedy });

/** TAXII, MISP and export cursors have one version of each indicator, so with `publish_private` they are private as a whole. */
export function admitToVersions({ seesPrivate }: FastifyRequest, { publish_private }: StoreState): void {
  if (publish_private && !seesPrivate)
    throw lacksPrivate('With intel.publish_private, this holds private indicators. Give the token that scope.');
}

/** Returns the hook that authorises each request before its body is read. */
export async function guard(config: Config): Promise<(request: FastifyRequest, reply: FastifyReply) => Promise<unknown>> {
  const { server, sources } = config;
  const own = await ownToken(config);
  return async (request, reply) => {
    const { access = 'ops', isPrivate } = request.routeOptions.config;
    if (access === 'anyone') return;
    if (access === 'callback') {
      // The token may also be in the URL, for a Worker that cannot be configured to send a header.
      const { token } = request.query as { token?: unknown };
      const offered = [tokenOf(request), token].filter((given) => typeof given === 'string');
      if (sources.worker_callback?.token.some((wanted) => offered.some((given) => sameToken(given, wanted)))) return;
      return unauthorised(
        reply,
        'Send sources.worker_callback.token: as a Bearer or Token authorization, as a Basic password, or as ?token=.',
      );
    }
    // The config's tokens may be renewed while the server runs. The first of them replaces the one that `run` made.
    const usesOwn = own && server.api_tokens.length === 0;
    const given = tokenOf(request);
    const scopes = (usesOwn ? [{ token: own, scopes: [...SCOPES] }] : server.api_tokens).flatMap((known) =>
      sameToken(given, known.token) ? known.scopes : [],
    );
    if (scopes.length === 0) {
      const wanted = usesOwn ? 'the token that `threatweir token` prints' : 'one of server.api_tokens';
      return unauthorised(reply, `Send ${wanted}, as a Bearer token or as a Basic password.`);
    }
    const allowed = [access].flat();
    if (!allowed.some((scope) => scopes.includes(scope)))
      return reply.code(403).send({ error: `This token lacks the scope ${allowed.join(' or ')}.` });
    request.scopes = scopes;
    request.seesPrivate = scopes.includes('private');
    if (isPrivate && !request.seesPrivate) throw lacksPrivate();
  };
}
