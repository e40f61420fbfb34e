import type { Service } from '../../api/http-failures.js';
import { basicAuthorization, HttpClient, REDIRECTS, type ClientHooks, type HttpRequest } from '../../api/http.js';
import type { HttpResponse } from '../../api/response.js';
import { Failure } from '../../core/failure.js';
import { VERSION } from '../../core/package.js';
import { PEER_HEADER } from '../../records/relay.js';
import { whyNotFollowed } from './address.js';
import { secretsOfFeed, type FeedOptions } from './options.js';
import type { FeedAccess } from './reader.js';

type Request = Parameters<FeedAccess['get']>[0] & Pick<HttpRequest, 'signal'>;

const GROUP = 'feeds';
const MAX_REDIRECTS = 5;

/** The requests of one feed. Its secrets go only to the origin of its `url`, and a redirect elsewhere is followed without them. */
export class FeedConnection {
  /** Whether the last answer came from another threatweir. */
  isPeer = false;
  private own?: HttpClient;
  private readonly service: Service;

  constructor(
    private readonly options: FeedOptions,
    private readonly hooks: ClientHooks,
  ) {
    const configKey = `feeds[${options.name}]`;
    this.service = {
      name: `The feed ${options.name}`,
      configKey,
      credentialsRemedy: `Check the token, username, password and headers of ${configKey}. They go only to the host in its url.`,
      notFoundRemedy: `Check ${configKey}.url.`,
    };
  }

  async get<T>(request: Request, read: (response: HttpResponse) => T): Promise<T> {
    const { path, headers, accept = [], signal } = request;
    // The address may hold a key, so messages leave it out.
    const common = { group: GROUP, shownPath: path ? `…${path}` : 'its url', accept: [...accept, ...REDIRECTS], signal };
    let [url, hasLeft] = [this.addressOf(request), false];
    for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      const client = hasLeft ? this.openAnonymous(url) : (this.own ??= this.openOwn(url));
      const all = { [PEER_HEADER]: VERSION, ...headers, ...(!hasLeft && this.secretHeaders()) };
      const outcome = await client
        .request({ ...common, path: url.pathname + url.search, headers: all }, (response) => {
          if (REDIRECTS.includes(response.status)) return { location: response.headers.location };
          this.isPeer = PEER_HEADER in response.headers;
          return { value: read(response) };
        })
        .finally(() => hasLeft && client.close());
      if ('value' in outcome) return outcome.value as T;
      const next = this.follow(url, outcome.location);
      [url, hasLeft] = [next, hasLeft || next.origin !== url.origin];
    }
    throw this.refusal(`more than ${MAX_REDIRECTS} times`);
  }

  async close(): Promise<void> {
    await this.own?.close();
  }

  private addressOf({ path, query = {} }: Request): URL {
    const url = new URL(this.options.url);
    if (path) url.pathname = url.pathname.replace(/\/+$/, '') + path;
    for (const [name, value] of Object.entries(query)) if (value !== undefined) url.searchParams.set(name, String(value));
    return url;
  }

  private secretHeaders(): HttpRequest['headers'] {
    const { token, username, password = '', headers = {} } = this.options;
    const given = Object.entries(headers).map(([name, value]): [string, string] => [name.toLowerCase(), value]);
    const authorization = username ? basicAuthorization(username, password) : token && `Bearer ${token}`;
    return { authorization, ...Object.fromEntries(given) };
  }

  private openOwn({ origin }: URL): HttpClient {
    const { options, service } = this;
    const limit = { account: options.name, rate_limits: options.rate_limit ? { [GROUP]: options.rate_limit } : undefined };
    return new HttpClient({ ...options, ...limit, url: origin, service, secrets: () => options }, this.hooks);
  }

  private openAnonymous({ origin }: URL): HttpClient {
    const { options, service } = this;
    return new HttpClient({ ...options, url: origin, service, tls: { ca: options.tls?.ca } }, this.hooks);
  }

  private follow(from: URL, location: unknown): URL {
    const to = typeof location === 'string' && URL.parse(location, from.href);
    if (!to) throw this.refusal('to an invalid address');
    const reason = to.origin === from.origin ? undefined : whyNotFollowed(from, to, secretsOfFeed(this.options));
    if (reason) throw this.refusal(`to ${to.protocol}//${to.host}, which is not followed, because ${reason}`);
    return to;
  }

  private refusal(how: string): Failure {
    const { name, configKey } = this.service;
    return new Failure('refused', `${name} redirects ${how}`, {
      remedy: `If you trust where it leads, put the final address in ${configKey}.url.`,
    });
  }
}
