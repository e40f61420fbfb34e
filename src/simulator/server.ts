import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { createServer as createSecureServer, type ServerOptions } from 'node:https';
import type { AddressInfo } from 'node:net';
import { setTimeout } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import type { Clock } from './clock.js';
import { Faults, type Fault } from './faults.js';
import { HttpError, type Reply, type Route } from './protocol.js';

export interface ListenOptions {
  host?: string;
  port?: number;
  tls?: ServerOptions;
}

export interface LoggedRequest {
  method: string;
  url: string;
  /** The response's status, or 0 if the request was never answered. */
  status: number;
  atMs: number;
}

const MAX_BODY_BYTES = 64_000_000;
const LOGGED_REQUESTS = 100_000;

async function readBody(request: IncomingMessage): Promise<Buffer> {
  const parts: Buffer[] = [];
  let size = 0;
  for await (const part of request as AsyncIterable<Buffer>) {
    if ((size += part.length) > MAX_BODY_BYTES) throw new HttpError(413, 'the body is too large');
    parts.push(part);
  }
  return Buffer.concat(parts);
}

/** One simulated host. */
export class SimulatedServer {
  readonly faults = new Faults();
  /** The most recent requests, oldest first. */
  readonly requests: LoggedRequest[] = [];
  /** Called for each successful response that no fault has replaced or damaged. */
  onAnswer?: (url: URL, body: string) => void;
  url = '';
  close = (): Promise<unknown> => Promise.resolve();

  /** `authorise` throws a HttpError for a request with the wrong Authorization header. */
  constructor(
    private readonly clock: Clock,
    private readonly routes: Route[],
    private readonly authorise: (authorization?: string) => void,
  ) {}

  async listen({ host = '127.0.0.1', port = 0, tls }: ListenOptions): Promise<void> {
    const handle = (request: IncomingMessage, response: ServerResponse): void =>
      void this.handle(request, response).catch(() => response.destroy());
    const server = tls ? createSecureServer(tls, handle) : createServer(handle);
    await once(server.listen(port, host), 'listening');
    this.url = `http${tls ? 's' : ''}://${host.includes(':') ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`;
    const closed = once(server, 'close');
    this.close = () => {
      server.close().closeAllConnections();
      return closed;
    };
  }

  private async handle(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { method = '', url = '' } = request;
    const logged = { method, url, status: 0, atMs: performance.now() };
    if (this.requests.push(logged) > 2 * LOGGED_REQUESTS) this.requests.splice(0, LOGGED_REQUESTS);
    const fault = url.startsWith('/_simulator/') ? undefined : this.faults.take(url);
    if (fault?.delay_ms) await setTimeout(fault.delay_ms, undefined, { ref: false });
    if (fault?.damage === 'reset') return void response.destroy();
    const replaced = fault && (fault.status ?? fault.body) !== undefined;
    const reply = replaced ? { ...fault, body: fault.body ?? '' } : await this.route(request);
    logged.status = reply.status ?? 200;
    if (logged.status === 200 && !replaced && !fault?.damage) this.onAnswer?.(new URL(url, this.url), reply.body);
    this.send(reply, /gzip/.test(String(request.headers['accept-encoding'])), fault?.damage, response);
  }

  private async route(request: IncomingMessage): Promise<Reply> {
    try {
      this.authorise(request.headers.authorization);
      const { pathname, searchParams: query } = new URL(request.url ?? '', 'http://simulator');
      const route = this.routes.find(({ method, pattern }) => method === request.method && pattern.test(pathname));
      if (!route) throw new HttpError(404, 'not found');
      const parts = (route.pattern.exec(pathname) ?? []).slice(1).map((part = '') => decodeURIComponent(part));
      return await route.answer({ parts, query, headers: request.headers, body: await readBody(request) });
    } catch (error) {
      return { status: error instanceof HttpError ? error.status : 400, body: (error as Error).message };
    }
  }

  private send(
    { status = 200, headers, body }: Reply,
    mayGzip: boolean,
    damage: Fault['damage'],
    response: ServerResponse,
  ): void {
    const gzip = mayGzip && body.length > 10_000;
    const whole = gzip ? gzipSync(body, { level: 1 }) : Buffer.from(body);
    const sent = damage ? whole.subarray(0, whole.length >> 1) : whole;
    response.writeHead(status, {
      date: new Date(this.clock.now() * 1000).toUTCString(),
      'content-length': damage === 'cut' ? whole.length : sent.length,
      ...(gzip && { 'content-encoding': 'gzip' }),
      ...headers,
    });
    if (damage === 'cut') response.write(sent, () => response.destroy());
    else response.end(sent);
  }
}
