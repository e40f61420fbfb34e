// Access tokens by OAuth's client credentials grant.
import { z } from 'zod';
import { Failure } from '../core/failure.js';
import { registerSecret } from '../core/secrets.js';
import { statusFailure } from './http-failures.js';
import { HttpClient, type ClientHooks } from './http.js';
import { connectionOptions, type ConnectionOptions } from './options.js';

export interface Grant extends Partial<Pick<ConnectionOptions, 'tls' | 'proxy'>> {
  token_url: string;
  client_id: string;
  client_secret: string;
  scope?: string;
}

const answer = z.object({ access_token: z.string().regex(/^[!-~]+$/), expires_in: z.coerce.number().positive().default(300) });

/** A token is renewed when this part of its life is over. */
const RENEW_AFTER = 0.8;
/** Or when this is all that is left. kafkajs logs in again 10 seconds before a token ends, and goes on trying if it gets the same one. */
const LEAST_SECONDS_LEFT = 15;

export class AccessTokens {
  private current?: { token: Promise<string>; renewAtMs: number; secret: string };

  /** `grant` is called for each token, so that a renewed secret is used. `configKey` names it in messages. */
  constructor(
    private readonly configKey: string,
    private readonly grant: () => Grant,
    private readonly hooks?: ClientHooks,
  ) {}

  get(): Promise<string> {
    const grant = this.grant();
    if (this.current?.secret === grant.client_secret && performance.now() < this.current.renewAtMs) return this.current.token;
    const next = { renewAtMs: Infinity, secret: grant.client_secret };
    const renew = async (askedAtMs: number): Promise<string> => {
      try {
        const { access_token, expires_in } = await this.fetch(grant);
        next.renewAtMs = askedAtMs + 1000 * Math.min(expires_in * RENEW_AFTER, expires_in - LEAST_SECONDS_LEFT);
        return access_token;
      } catch (error) {
        next.renewAtMs = 0;
        throw error;
      }
    };
    this.current = Object.assign(next, { token: renew(performance.now()) });
    return this.current.token;
  }

  forget(): void {
    this.current = undefined;
  }

  private async fetch({ token_url, client_id, client_secret, scope, tls, proxy }: Grant): Promise<z.infer<typeof answer>> {
    const { configKey } = this;
    const remedy = `Check client_id and client_secret of ${configKey}, and where it gets its tokens.`;
    const service = { name: `The token endpoint of ${configKey}`, configKey, credentialsRemedy: remedy, notFoundRemedy: remedy };
    const { origin, pathname } = new URL(token_url);
    const http = new HttpClient(
      { ...connectionOptions.parse({ url: origin, retries: 0, timeout: '20s' }), tls, proxy, service },
      this.hooks,
    );
    const headers = { 'content-type': 'application/x-www-form-urlencoded' };
    const form = { grant_type: 'client_credentials', client_id, client_secret, ...(scope && { scope }) };
    const body = new URLSearchParams(form).toString();
    const response = await http
      .request({ group: 'tokens', method: 'POST', path: pathname, headers, body, accept: [400, 429] }, (whole) => whole)
      .finally(() => http.close());
    if (response.status === 429) throw statusFailure(service, response);
    if (response.status === 400) throw new Failure('credentials', statusFailure(service, response).message, { remedy });
    try {
      const given = answer.parse(JSON.parse(response.body.toString()));
      return { ...given, access_token: registerSecret(given.access_token) };
    } catch {
      // The body is not quoted, since it may hold a token.
      throw new Failure('bad_response', `${service.name} answered without an access token`, { remedy });
    }
  }
}
