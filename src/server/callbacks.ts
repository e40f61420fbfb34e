import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { MAX_WORKER_NAME } from '../api/worker/options.js';
import { describe, Failure } from '../core/failure.js';
import type { Services } from '../pipeline/services.js';
import { BodyReader } from './callback-body.js';

const STATUSES: Record<string, number> = { bad_response: 400, too_large: 413 };

type Request = FastifyRequest<{ Params: { worker?: string } }>;

/** Adds the routes to which the Workers send their reports, if the config has the `worker_callback` source. */
export function callbackRoutes(server: FastifyInstance, { config, sources, log, metrics }: Services): void {
  const answered = metrics.counter('callbacks_total', "The Workers' callbacks, by the HTTP status of the answer", ['status']);
  const [source, options] = [sources.pushed.get('worker_callback'), config.sources.worker_callback];
  if (!source || !options) return;
  const bodies = new BodyReader(options);

  const receive = async (request: Request, reply: FastifyReply): Promise<unknown> => {
    const { worker } = request.params;
    try {
      if (worker && (worker.length > MAX_WORKER_NAME || /[\p{Cc}/]/u.test(worker)))
        throw new Failure('bad_response', "The path does not end in a Worker's name");
      await bodies.read(request.raw, (body) => source.receive(body, worker));
      return { status: 'archived' };
    } catch (error) {
      const status = error instanceof Failure ? STATUSES[error.code] : undefined;
      log.warn({ worker, sender: request.ip, error }, 'A callback was refused');
      if (status) return reply.code(status).send({ error: describe(error) });
      return reply.code(503).send({ error: 'The report cannot be archived now. Send it again.' });
    }
  };

  // These routes have their own Fastify scope, which leaves the body unparsed whatever its content type.
  void server.register((scope, _, done) => {
    scope.removeAllContentTypeParsers();
    scope.addContentTypeParser('*', (_request, _body, parsed) => parsed(null));
    scope.addHook('preParsing', (request, _reply, body, next) => {
      delete request.raw.headers['content-type'];
      next(null, body);
    });
    scope.addHook('onResponse', (_request, { statusCode }, next) => {
      answered.inc({ status: statusCode });
      next();
    });
    for (const url of ['/callbacks', '/callbacks/:worker'])
      scope.route({ method: ['POST', 'PUT'], url, config: { access: 'callback' }, handler: receive });
    done();
  });
}
