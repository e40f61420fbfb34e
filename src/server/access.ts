import { hash, timingSafeEqual } from 'node:crypto';
import type { FastifyReply, FastifyRequest } from 'fastify';
import type { Config } from '../config/index.js';
import { isLoopback, type Scope } from '../config/server.js';

declare module 'fastify' {
  interface FastifyContextConfig {
    /** Who may call the route. Of a list of scopes, any will do. Default: a token with the scope `ops`. */
    access?: Scope | Scope[] | 'anyone' | 'callback';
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

/**
 * Checks the Host and Origin headers, so that a web page cannot use its visitor's browser to reach a server that has no tokens,
 * either directly or by DNS rebinding.
 */
function isLocalRequest({ protocol = 'http', headers: { host = '', origin } }: FastifyRequest): boolean {
  const addressed = URL.parse(`${protocol}://${host}`);
  return !!addressed && isLoopback(addressed.hostname) && (origin === undefined || origin === addressed.origin);
}

function unauthorised(reply: FastifyReply, error: string): FastifyReply {
  return reply.code(401).header('www-authenticate', 'Basic realm="threatweir"').send({ error });
}

/** Returns the hook that authorises each request before its body is read. */
export function guard({ server, sources }: Config): (request: FastifyRequest, reply: FastifyReply) => Promise<unknown> {
  return async (request, reply) => {
    const { api_tokens, listen } = server;
    const { access = 'ops' } = request.routeOptions.config;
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
    if (api_tokens.length === 0) {
      if (isLoopback(listen.host) && isLocalRequest(request)) return;
      return reply
        .code(403)
        .send({ error: 'Without server.api_tokens, this is answered only by a server on loopback, to its own origin.' });
    }
    const given = tokenOf(request);
    const matching = api_tokens.filter(({ token }) => sameToken(given, token));
    if (matching.length === 0)
      return unauthorised(reply, 'Send one of server.api_tokens, as a Bearer token or as a Basic password.');
    const allowed = [access].flat();
    if (!matching.some(({ scopes }) => scopes.length === 0 || allowed.some((scope) => scopes.includes(scope)))) {
      return reply.code(403).send({ error: `This token lacks the scope ${allowed.join(' or ')}.` });
    }
  };
}
