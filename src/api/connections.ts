import type { Dispatcher } from 'undici';
import { isLocalHttp } from '../core/cleartext.js';
import { loadPackage } from '../core/lazy.js';
import { loadTls } from '../core/tls.js';
import type { ConnectionOptions } from './options.js';

type Route = Pick<ConnectionOptions, 'tls' | 'proxy'>;

/** An HTTP client's open connections, which follow a renewed certificate or proxy. */
export class Connections {
  private current: Route & { dispatcher: Dispatcher };

  constructor(private readonly options: ConnectionOptions) {
    this.current = this.connect(options);
  }

  /** With a new certificate or proxy the connections are made anew. Requests that are under way finish on the old ones. */
  dispatcherFor(route: Route): Dispatcher {
    const { tls, proxy, dispatcher } = this.current;
    if (route.tls === tls && route.proxy === proxy) return dispatcher;
    this.current = this.connect(route);
    void dispatcher.close().catch(() => undefined);
    return this.current.dispatcher;
  }

  close(): Promise<void> {
    return this.current.dispatcher.destroy();
  }

  private connect({ tls, proxy }: Route): Route & { dispatcher: Dispatcher } {
    const { Agent, EnvHttpProxyAgent } = loadPackage('undici') as typeof import('undici');
    const material = loadTls(tls);
    // The request's own deadline covers the headers and the body.
    const direct = { connect: { ...material, timeout: this.options.timeout * 1000 }, headersTimeout: 0, bodyTimeout: 0 };
    const proxied = { ...direct, httpProxy: proxy, httpsProxy: proxy, requestTls: material, proxyTls: { ca: material.ca } };
    // The environment's proxy would carry what is meant for loopback across the network, in clear.
    const isDirect = proxy ? proxy === 'none' : isLocalHttp(this.options.url);
    return { tls, proxy, dispatcher: isDirect ? new Agent(direct) : new EnvHttpProxyAgent(proxied) };
  }
}
