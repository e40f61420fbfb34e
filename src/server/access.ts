import { hash, timingSafeEqual } from 'node:crypto';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { isLoopback, type Scope, type ServerOptions } from '../config/server.js';

declare module 'fastify' {
  interface FastifyContextConfig {
    /** Who may call the route. One that says nothing needs the scope `ops`. */
    access?: Scope | 'anyone';
  }
}

/** Takes the same time whatever the two have in common, their lengths included. */
function sameToken(given: string, wanted: string): boolean {
  return timingSafeEqual(hash('sha256', given, 'buffer'), hash('sha256', wanted, 'buffer'));
}

function tokenOf({ headers }: FastifyRequest): string {
  const [, scheme = '', value = ''] = /^(\w+) +(.*)$/.exec(headers.authorization ?? '') ?? [];
  if (scheme.toLowerCase() === 'basic')
    return Buffer.from(value, 'base64')
      .toString()
      .replace(/^[^:]*:/, '');
  return scheme.toLowerCase() === 'bearer' ? value : '';
}

/** A web page must not reach a server without tokens through its visitor's browser, directly or by DNS rebinding. */
function isLocalRequest({ headers: { host = '', origin } }: FastifyRequest): boolean {
  const addressed = URL.parse(`http://${host}`);
  return !!addressed && isLoopback(addressed.hostname) && (origin === undefined || origin === addressed.origin);
}

/** A hook that refuses a request before its body is read. */
export function guard({ api_tokens }: ServerOptions): (request: FastifyRequest, reply: FastifyReply) => Promise<unknown> {
  return async (request, reply) => {
    const { access = 'ops' } = request.routeOptions.config;
    if (access === 'anyone') return;
    if (api_tokens.length === 0) {
      if (isLocalRequest(request)) return;
      return reply
        .code(403)
        .send({ error: 'Without server.api_tokens, only requests to a loopback address from no other origin are answered.' });
    }
    const given = tokenOf(request);
    const matching = api_tokens.filter(({ token }) => sameToken(given, token));
    if (matching.length === 0) {
      const error = 'Send one of server.api_tokens, as a Bearer token or as a Basic password.';
      return reply.code(401).header('www-authenticate', 'Basic realm="threatweir"').send({ error });
    }
    if (!matching.some(({ scopes }) => scopes.length === 0 || scopes.includes(access))) {
      return reply.code(403).send({ error: `This token lacks the scope ${access}.` });
    }
  };
}
