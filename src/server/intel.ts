import type { FastifyInstance } from 'fastify';
import { upTo } from '../core/collections.js';
import { Failure } from '../core/failure.js';
import { nestsDeeperThan, stringifyJson } from '../core/json.js';
import { resolveTime } from '../core/time.js';
import { listFindings } from '../intel/findings/list.js';
import { LakeHistory } from '../lake/history/history.js';
import { flaggedLater, lookUp, type LookupResult } from '../intel/lookup.js';
import type { Services } from '../pipeline/services.js';
import { findingsQuery, flaggedQuery, historyQuery, lookupBody, lookupQuery, MAX_BODY_BYTES } from './intel-requests.js';
import { openApiDocument } from './openapi.js';
import type { Readers } from './readers.js';

const MAX_BODY_DEPTH = 20;

function parseBody(text: string): unknown {
  try {
    const body: unknown = JSON.parse(text);
    if (!nestsDeeperThan(body, MAX_BODY_DEPTH)) return body;
  } catch {
    // The parser's message would quote the body.
  }
  throw new Failure('usage', 'The body is not JSON, or nests too deep', { remedy: 'Send {"indicators": […]}.' });
}

export function intelRoutes(server: FastifyInstance, services: Services, readers: Readers): void {
  const { intel } = services.config;
  const route = { config: { access: 'intel' } } as const;
  const past = new LakeHistory(services, services.catalog.kinds);
  const privateRoute = { config: { access: 'intel', isPrivate: true } } as const;
  const lookUpAll = (values: unknown[], seesPrivate = false, history = false): Promise<LookupResult[]> =>
    readers.answer((sql) =>
      lookUp(sql, values, { active_for: intel.active_for, private: seesPrivate, history: history ? past.open(sql) : undefined }),
    );

  server.get('/v1/openapi.json', { config: { access: ['intel', 'usage'], worksWhileBehind: true } }, openApiDocument);

  server.get('/v1/lookup', route, async ({ query, seesPrivate }, reply) => {
    const { q, history } = lookupQuery.parse(query);
    const [result] = await lookUpAll([q], seesPrivate, history);
    return reply.code(result?.error ? 400 : 200).send(result);
  });

  // This route has its own Fastify scope, which reads any body as JSON, because curl labels bodies as forms by default.
  void server.register((scope, _, done) => {
    scope.removeAllContentTypeParsers();
    scope.addContentTypeParser('*', { parseAs: 'string', bodyLimit: MAX_BODY_BYTES }, (_request, text, parsed) =>
      parsed(null, text),
    );
    scope.post<{ Body?: string }>('/v1/lookup', route, async ({ body = '', query, seesPrivate }) => {
      const { indicators, history = historyQuery.parse(query).history } = lookupBody.parse(parseBody(body));
      return { results: await lookUpAll(indicators, seesPrivate, history) };
    });
    done();
  });

  server.get('/v1/findings', privateRoute, async ({ query }, reply) => {
    const { after = 0, limit } = findingsQuery.parse(query);
    const list = await readers.answer((sql) => upTo(limit, (most) => listFindings(sql, after, most)));
    return reply.type('application/json').send(stringifyJson(list));
  });

  server.get('/v1/flagged-later', privateRoute, async ({ query }, reply) => {
    const { since = { at: 0 }, limit } = flaggedQuery.parse(query);
    const from = resolveTime(since, Date.now() / 1000);
    const list = await readers.answer((sql) => upTo(limit, (most) => flaggedLater(sql, from, most)));
    return reply.type('application/json').send(stringifyJson(list));
  });
}
