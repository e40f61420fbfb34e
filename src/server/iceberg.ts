// A read-only Iceberg REST catalog. It gives out the tables' metadata, and never credentials: a reader brings its own for the store.
import type { FastifyInstance, FastifyReply } from 'fastify';
import type { Services } from '../pipeline/services.js';
import { whileFilesLast } from '../sinks/lake/current-files.js';
import { metadataOf, NAMESPACE } from '../sinks/lake/iceberg/metadata.js';
import { Table } from '../sinks/lake/iceberg/table.js';

const TABLES = 'namespaces/{namespace}/tables';
const ENDPOINTS = ['namespaces', 'namespaces/{namespace}', TABLES, `${TABLES}/{table}`];

interface Path {
  Params: { namespace?: string; table?: string };
  Querystring: { parent?: string };
}

const ERROR_TYPES: Record<number, string> = {
  401: 'NotAuthorizedException',
  403: 'ForbiddenException',
  503: 'ServiceUnavailableException',
};

/** The `type` defaults to that of the status. */
function refuse(reply: FastifyReply, code: number, error: string, type?: string): FastifyReply {
  return reply.code(code).send({ error, type });
}

function catalogRoutes(scope: FastifyInstance, { backends, catalog }: Services): void {
  const route = { config: { access: 'lake', worksWhileBehind: true } } as const;
  // Iceberg's clients read only errors of this form, and those of the routes, the guard and the error handler are plain text.
  scope.addHook('preSerialization', (_, { statusCode: code }, payload: { error?: string; type?: string }, next) => {
    const { error: message, type = ERROR_TYPES[code] ?? 'BadRequestException' } = payload;
    next(null, message === undefined ? payload : { error: { message, type, code } });
  });
  scope.addHook<Path>('preHandler', async ({ params, query }, reply) => {
    if ((params.namespace ?? (query.parent || NAMESPACE)) !== NAMESPACE)
      return refuse(reply, 404, `The only namespace is ${NAMESPACE}.`, 'NoSuchNamespaceException');
  });

  const endpoints = ENDPOINTS.flatMap((path) =>
    (path.endsWith('}') ? ['GET', 'HEAD'] : ['GET']).map((method) => `${method} /v1/{prefix}/${path}`),
  );
  scope.get('/v1/config', route, () => ({ defaults: {}, overrides: {}, endpoints }));
  scope.get<Path>('/v1/namespaces', route, ({ query }) => ({ namespaces: query.parent ? [] : [[NAMESPACE]] }));
  scope.get('/v1/namespaces/:namespace', route, (request, reply) =>
    request.method === 'HEAD' ? reply.code(204).send() : { namespace: [NAMESPACE], properties: {} },
  );
  scope.get('/v1/namespaces/:namespace/tables', route, () => ({
    identifiers: catalog.kinds.map(({ name }) => ({ namespace: [NAMESPACE], name })),
  }));
  scope.get<Path>('/v1/namespaces/:namespace/tables/:table', route, async ({ method, params }, reply) => {
    const kind = catalog.kinds.find(({ name }) => name === params.table);
    if (!kind) return refuse(reply, 404, 'There is no such table. Each has the name of a kind.', 'NoSuchTableException');
    const table = await whileFilesLast(() => Table.load(backends.objects, kind));
    if (table.version === 0) return refuse(reply, 503, 'The table is yet to be made. A process with the role `sinks` makes it.');
    if (method === 'HEAD') return reply.code(204).send();
    return { 'metadata-location': table.metadataLocation, metadata: metadataOf(table.state), config: {} };
  });
  // Some engines ask for views, and report their scans, whatever `endpoints` says.
  scope.get('/v1/namespaces/:namespace/views', route, () => ({ identifiers: [] }));
  scope.get('/v1/namespaces/:namespace/views/:view', route, (_, reply) =>
    refuse(reply, 404, 'There is no such view.', 'NoSuchViewException'),
  );
  scope.post('/v1/namespaces/:namespace/tables/:table/metrics', route, (_, reply) => reply.code(204).send());
  scope.route({
    ...route,
    method: ['POST', 'PUT', 'PATCH', 'DELETE'],
    url: '/*',
    handler: (_, reply) => refuse(reply, 403, 'This catalog is read-only.'),
  });
  scope.get('/*', route, (_, reply) => refuse(reply, 404, 'There is no such route.', 'NotFoundException'));
}

export function icebergRoutes(server: FastifyInstance, services: Services): void {
  void server.register((scope, _, done) => (catalogRoutes(scope, services), done()), { prefix: '/iceberg' });
}
